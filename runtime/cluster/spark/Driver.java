package omr;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorAdded;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;

/**
 * Runs a Spark job for each line from the hub, and ends with its input.
 *
 * <p>In come "ticket HEX" and "job NUMBER PARTITIONS NAME". Out go "omr: ticket?", "omr: slots COUNT",
 * "omr: dynamic allocation" and "omr: ended NUMBER [ERROR]".
 */
public final class Driver {
    /** How long the first job waits for executors, so that it is cut to fit them. */
    private static final long SETTLE_MILLISECONDS = 3000L;

    static final BlockingQueue LINES = new LinkedBlockingQueue();
    /** Of each executor. */
    static final Map CORES = new HashMap();
    static JavaSparkContext context;
    static String[] bootstrap;
    static String ticket = "";
    static int executorCores;
    static int coresPerTask;

    /** The jar, then the arguments of bootstrap.sh. */
    public static void main(String[] arguments) {
        try {
            bootstrap = (String[]) Arrays.copyOfRange(arguments, 1, arguments.length);
            new Input().start();
            start(arguments[0]);
            serve();
        } catch (Throwable error) {
            error.printStackTrace();
        }
        System.exit(1);
    }

    private static void start(String jar) throws Exception {
        SparkConf conf = new SparkConf();
        String master = conf.get("spark.master");
        boolean isLocal = master.equals("local") || master.startsWith("local[");
        if (isLocal) {
            conf.setIfMissing("spark.driver.host", "127.0.0.1");
        } else {
            say("ticket?");
            do {
                ticket = (String) LINES.take();
                if (ticket.startsWith("job ")) {
                    say("ended " + ticket.split(" ")[1] + " Spark is starting again");
                }
            } while (!ticket.startsWith("ticket "));
        }
        conf.setIfMissing("spark.speculation", "true");
        // As for the driver. The user's options come later, and win.
        conf.set("spark.executor.defaultJavaOptions", "-XX:TieredStopAtLevel=1 " + conf.get("spark.executor.defaultJavaOptions", ""));
        if (Driver.class.getResource("/log4j2.properties") == null) {
            conf.setIfMissing("spark.log.level", "WARN");
        }
        conf.set("spark.extraListeners", conf.get("spark.extraListeners", "") + "," + Roll.class.getName());
        context = new JavaSparkContext(conf);
        context.addJar(jar);
        boolean isDynamic = !isLocal && conf.getBoolean("spark.dynamicAllocation.enabled", false);
        if (isDynamic) {
            say("dynamic allocation");
        }
        for (long waited = 0L; (isLocal || !isDynamic && waited < SETTLE_MILLISECONDS) && cores() == 0; waited += 10L) {
            Thread.sleep(10L);
        }
        executorCores = isLocal ? cores() : conf.getInt("spark.executor.cores", 1);
        coresPerTask = (int) Math.ceil(conf.getDouble("spark.task.cpus", 1.0));
    }

    private static void serve() throws Exception {
        ExecutorService threads = Executors.newCachedThreadPool();
        int told = -1;
        while (!context.sc().isStopped()) {
            int slots = cores() / coresPerTask;
            if (slots != told) {
                say("slots " + slots);
                told = slots;
            }
            String line = (String) LINES.poll(100L, TimeUnit.MILLISECONDS);
            if (line != null) {
                threads.execute(new Job(line.split(" ", 4)));
            }
        }
    }

    static int cores() {
        int total = 0;
        synchronized (CORES) {
            for (Object count : CORES.values()) {
                total += ((Integer) count).intValue();
            }
        }
        return total;
    }

    static void say(String text) {
        System.out.println("omr: " + text.replace('\n', ' '));
        System.out.flush();
    }

    /** A thread of its own, so that the application ends with the program even while Spark starts. */
    static final class Input extends Thread {
        @Override
        public void run() {
            try {
                BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
                for (String line = input.readLine(); line != null; line = input.readLine()) {
                    LINES.add(line);
                }
            } catch (Exception error) {
                error.printStackTrace();
            }
            System.exit(0);
        }
    }

    static final class Job implements Runnable {
        private final String[] words;

        Job(String[] words) {
            this.words = words;
        }

        @Override
        public void run() {
            try {
                List numbers = new ArrayList();
                for (int count = Integer.parseInt(words[2]); numbers.size() < count; ) {
                    numbers.add(Integer.valueOf(numbers.size()));
                }
                context.setJobDescription(words[3]);
                context.setCallSite(words[3]);
                Partition task = new Partition(Long.parseLong(words[1]), bootstrap, ticket, executorCores, coresPerTask);
                context.parallelize(numbers, numbers.size()).foreach(task);
                say("ended " + words[1]);
            } catch (Throwable error) {
                Throwable cause = error.getCause() == null ? error : error.getCause();
                say("ended " + words[1] + " " + cause.getMessage());
            }
        }
    }

    /** Keeps the roll of executors. */
    public static final class Roll extends SparkListener {
        @Override
        public void onExecutorAdded(SparkListenerExecutorAdded event) {
            synchronized (CORES) {
                CORES.put(event.executorId(), Integer.valueOf(event.executorInfo().totalCores()));
            }
        }

        @Override
        public void onExecutorRemoved(SparkListenerExecutorRemoved event) {
            synchronized (CORES) {
                CORES.remove(event.executorId());
            }
        }
    }
}
