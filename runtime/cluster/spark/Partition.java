package omr;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskKilledException;
import org.apache.spark.api.java.function.VoidFunction;

/** A Spark task. It has the worker beside it run one span, and lasts until the host has heard of that. */
public final class Partition implements VoidFunction {
    private static final long serialVersionUID = 1L;

    private final long job;
    private final String[] arguments;
    /** Travels inside the task, since Spark shows its settings and command lines. */
    private final String ticket;
    private final int cores;
    private final int coresPerTask;

    public Partition(long job, String[] arguments, String ticket, int cores, int coresPerTask) {
        this.job = job;
        this.arguments = arguments;
        this.ticket = ticket;
        this.cores = cores;
        this.coresPerTask = coresPerTask;
    }

    @Override
    public void call(Object number) throws Exception {
        Agent agent = Agent.get(arguments, ticket, cores, coresPerTask);
        CompletableFuture outcome = agent.claim(job, ((Integer) number).intValue());
        while (!outcome.isDone()) {
            try {
                outcome.get(100L, TimeUnit.MILLISECONDS);
            } catch (TimeoutException stillRunning) {
                if (TaskContext.get().isInterrupted()) {
                    throw new TaskKilledException("no longer needed");
                }
            }
        }
        String error = (String) outcome.get();
        if (!error.isEmpty()) {
            throw new IOException(error);
        }
    }
}
