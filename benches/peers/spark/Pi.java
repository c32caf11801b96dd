/** The kernel of workloads/pi.h. Java never fuses a multiplication with an addition. */
final class Pi {
  private static int mix(int x) {
    x = (x ^ x >>> 16) * 0x21f0aaad;
    x = (x ^ x >>> 15) * 0x735a2d97;
    return x ^ x >>> 15;
  }

  private static int hitsIn(int batch) {
    int key = mix(batch), inside = 0;
    for (int k = 0; k < 1 << 16; k++) {
      float x = (mix(key + 2 * k) >>> 8) * 0x1p-24f, y = (mix(key + 2 * k + 1) >>> 8) * 0x1p-24f;
      inside += x * x + y * y < 1 ? 1 : 0;
    }
    return inside;
  }

  static long hitsIn(int first, int end) {
    long hits = 0;
    for (int batch = first; batch < end; batch++) hits += hitsIn(batch);
    return hits;
  }
}
