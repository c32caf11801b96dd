import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/** {@code Jobs pi|aes|empty_entry SIZE WARM_UPS} prints what the workload of that name does. */
public final class Jobs {
  private static final int CORES = 2, PARTS = 4 * CORES, WARM_BATCHES = 1000, CHUNK = 1 << 14;

  public static void main(String[] arguments) {
    int size = Integer.parseInt(arguments[1]), warmUps = Integer.parseInt(arguments[2]);
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName(arguments[0]))) {
      switch (arguments[0]) {
        case "pi" -> pi(spark, size, warmUps);
        case "aes" -> aes(spark, size, warmUps);
        case "empty_entry" -> empty(spark, size, warmUps);
        default -> throw new IllegalArgumentException(arguments[0]);
      }
    }
  }

  private static double secondsSince(long start) {
    return (System.nanoTime() - start) * 1e-9;
  }

  private static void print(double seconds, long checksum) {
    System.out.printf(Locale.ROOT, "%.9f %x%n", seconds, checksum);
  }

  private static JavaRDD<Integer> numbers(JavaSparkContext spark, int count) {
    List<Integer> numbers = IntStream.range(0, count).boxed().toList();
    return spark.parallelize(numbers, PARTS);
  }

  private static long countHits(JavaSparkContext spark, long batches) {
    return numbers(spark, PARTS)
        .map(part -> Pi.hitsIn((int) (batches * part / PARTS), (int) (batches * (part + 1) / PARTS)))
        .reduce(Long::sum);
  }

  private static void pi(JavaSparkContext spark, int batches, int warmUps) {
    for (int pass = 0; pass < warmUps; pass++) countHits(spark, WARM_BATCHES);
    long start = System.nanoTime();
    double hits = countHits(spark, batches);
    print(secondsSince(start), Double.doubleToLongBits(hits));
  }

  private record Chunk(long firstBlock, byte[] bytes) implements java.io.Serializable {
    Chunk encrypted() {
      return new Chunk(firstBlock, Aes.encrypt(bytes));
    }
  }

  /** The input and the result stay in the executors' memory, which is the fastest place that Spark has. */
  private static void aes(JavaSparkContext spark, int blocks, int warmUps) {
    JavaRDD<Chunk> plain =
        numbers(spark, (blocks + CHUNK - 1) / CHUNK)
            .map(number -> number * CHUNK)
            .map(first -> new Chunk(first, Aes.input(first, Math.min(CHUNK, blocks - first))))
            .cache();
    for (int pass = 0; pass < warmUps; pass++) plain.map(Chunk::encrypted).count();
    long start = System.nanoTime();
    JavaRDD<Chunk> result = plain.map(Chunk::encrypted).cache();
    result.count();
    double seconds = secondsSince(start);
    print(seconds, result.map(chunk -> Aes.checksum(chunk.firstBlock(), chunk.bytes())).reduce(Long::sum));
  }

  /** One task for each core, on an RDD that is made once. */
  private static void empty(JavaSparkContext spark, int times, int warmUps) {
    JavaRDD<Integer> tasks = spark.parallelize(Collections.nCopies(CORES, 0), CORES);
    for (int i = 0; i < warmUps * times; i++) tasks.count();
    long start = System.nanoTime(), missing = 0;
    for (int i = 0; i < times; i++) missing += CORES - tasks.count();
    print(secondsSince(start), missing);
  }
}
