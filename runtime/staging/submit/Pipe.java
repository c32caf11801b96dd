import java.io.File;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Pipes each record through a map step, and then one through the reduce step. Compiled by Janino. */
public class Pipe {
    /** The job's title and folder. */
    public static void main(String[] arguments) throws Exception {
        File worker = new File(arguments[1], "omr-worker");
        List records = Files.readAllLines(new File(arguments[1], "records").toPath());
        JavaSparkContext context = new JavaSparkContext(new SparkConf().setIfMissing("spark.speculation", "true"));
        try {
            context.addFile(worker.getPath());
            context.setJobDescription(arguments[0]);
            // An executor's folder gets the file. In local mode that folder is the driver's, which has it too.
            context.parallelize(records, records.size()).pipe(command("map")).count();
            context.parallelize(Arrays.asList(new Object[] {records.get(0)}), 1).pipe(command("reduce")).count();
        } finally {
            context.stop();
        }
    }

    private static List command(String step) {
        return Arrays.asList(new String[] {"./omr-worker", step, "spark"});
    }
}
