import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.charset.StandardCharsets;

/** The kernel of workloads/aes.c, with its input and checksum. */
final class Aes {
  private static final int BLOCK = 16, ROUNDS = 10;
  private static final long FIRST = 0x9e3779b97f4a7c15L;
  private static final byte[] SUBSTITUTE = substitution(), KEYS = keys();

  private static int twice(int x) {
    return (x << 1 ^ (x >> 7 & 1) * 0x1b) & 0xff;
  }

  private static byte[] substitution() {
    int[] powers = new int[256];
    powers[0] = 1;
    for (int i = 1; i < 256; i++) powers[i] = powers[i - 1] ^ twice(powers[i - 1]);
    byte[] table = new byte[256];
    table[0] = 0x63;
    for (int i = 0; i < 255; i++) {
      int spread = 0;
      for (int shift = 0; shift < 5; shift++) spread ^= powers[255 - i] << shift;
      table[powers[i]] = (byte) (spread ^ spread >> 8 ^ 0x63);
    }
    return table;
  }

  private static byte[] keys() {
    byte[] keys = new byte[(ROUNDS + 1) * BLOCK];
    System.arraycopy("sixteen byte key".getBytes(StandardCharsets.US_ASCII), 0, keys, 0, BLOCK);
    for (int key = BLOCK, constant = 1; key < keys.length; key += BLOCK, constant = twice(constant)) {
      for (int i = 0; i < BLOCK; i++) {
        int other = i < 4 ? SUBSTITUTE[keys[key - 4 + (i + 1) % 4] & 0xff] : keys[key + i - 4];
        keys[key + i] = (byte) (keys[key - BLOCK + i] ^ other ^ (i == 0 ? constant : 0));
      }
    }
    return keys;
  }

  /** A column of the next state, from the four bytes that the shift of the rows brings into it. */
  private static void column(byte[] from, int column, byte[] to, int key, boolean mix) {
    int a = SUBSTITUTE[from[column] & 0xff], b = SUBSTITUTE[from[column + 5 & 15] & 0xff];
    int c = SUBSTITUTE[from[column + 10 & 15] & 0xff], d = SUBSTITUTE[from[column + 15 & 15] & 0xff];
    if (mix) {
      int first = a, all = a ^ b ^ c ^ d;
      a ^= all ^ twice(a ^ b);
      b ^= all ^ twice(b ^ c);
      c ^= all ^ twice(c ^ d);
      d ^= all ^ twice(d ^ first);
    }
    to[column] = (byte) (a ^ KEYS[key + column]);
    to[column + 1] = (byte) (b ^ KEYS[key + column + 1]);
    to[column + 2] = (byte) (c ^ KEYS[key + column + 2]);
    to[column + 3] = (byte) (d ^ KEYS[key + column + 3]);
  }

  static byte[] encrypt(byte[] plain) {
    byte[] result = new byte[plain.length], state = new byte[BLOCK], next = new byte[BLOCK];
    for (int at = 0; at < plain.length; at += BLOCK) {
      for (int i = 0; i < BLOCK; i++) state[i] = (byte) (plain[at + i] ^ KEYS[i]);
      for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < BLOCK; i += 4) column(state, i, next, round * BLOCK, round < ROUNDS);
        byte[] old = state;
        state = next;
        next = old;
      }
      System.arraycopy(state, 0, result, at, BLOCK);
    }
    return result;
  }

  private static LongBuffer words(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN).asLongBuffer();
  }

  static byte[] input(long firstBlock, int blocks) {
    byte[] bytes = new byte[blocks * BLOCK];
    LongBuffer words = words(bytes);
    for (int i = 0; i < 2 * blocks; i++) words.put(i, FIRST * (2 * firstBlock + i + 1));
    return bytes;
  }

  static long checksum(long firstBlock, byte[] bytes) {
    LongBuffer words = words(bytes);
    long sum = 0;
    for (int i = 0; i < words.limit(); i++) sum += words.get(i) * (2 * firstBlock + i + 1);
    return sum;
  }
}
