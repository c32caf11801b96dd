package omr;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The executor's native agent, which outlasts tasks and ends with the executor. node/launcher.rs has its lines. */
public final class Agent extends Thread {
    private static Agent current;

    private final Process process;
    private final String ticket;
    /** From a claim's number to its outcome: an error, or an empty string. Null once the agent has ended. */
    private Map open = new HashMap();
    private long claims;
    /** The first claim would mix with the worker's bytes, so claims wait until the agent itself reads. */
    private StringBuilder unsent = new StringBuilder();
    private String lastWords = "see the executor's log";

    /** `cores` serves where the executor does not know its own. */
    public static synchronized Agent get(String[] arguments, String ticket, int cores, int coresPerTask)
            throws IOException {
        if (current == null || !current.isAlive()) {
            int slots = Integer.parseInt(executorOption("cores", String.valueOf(cores))) / coresPerTask;
            current = new Agent(arguments, ticket, slots);
            current.start();
        }
        return current;
    }

    private Agent(String[] arguments, String ticket, int slots) throws IOException {
        super("omr-agent");
        setDaemon(true);
        this.ticket = ticket;
        String script = new String(resource("bootstrap.sh"), "UTF-8");
        List command = new ArrayList(Arrays.asList(new String[] {"/bin/sh", "-c", script, "sh"}));
        command.addAll(Arrays.asList(arguments));
        command.add(executorOption("hostname", "localhost") + " (executor " + executorOption("executor-id", "driver") + ")");
        command.add(String.valueOf(slots));
        process = new ProcessBuilder(command).redirectErrorStream(true).start();
    }

    /** Only an executor's command line tells how many cores a standalone cluster gave it. */
    private static String executorOption(String name, String otherwise) {
        Matcher given = Pattern.compile(" --" + name + " (\\S+)").matcher(System.getProperty("sun.java.command", ""));
        return given.find() ? given.group(1) : otherwise;
    }

    private static byte[] resource(String name) throws IOException {
        ByteArrayOutputStream content = new ByteArrayOutputStream();
        InputStream stream = Agent.class.getResourceAsStream(name);
        byte[] chunk = new byte[1 << 16];
        for (int count = stream.read(chunk); count >= 0; count = stream.read(chunk)) {
            content.write(chunk, 0, count);
        }
        stream.close();
        return content.toByteArray();
    }

    public synchronized CompletableFuture claim(long job, int partition) throws IOException {
        if (open == null) {
            throw new IOException("OpenMR's agent has ended: " + lastWords);
        }
        CompletableFuture outcome = new CompletableFuture();
        claims++;
        open.put(String.valueOf(claims), outcome);
        String line = "claim " + claims + " " + job + " " + partition + "\n";
        if (unsent != null) {
            unsent.append(line);
        } else {
            write(line.getBytes("UTF-8"));
        }
        return outcome;
    }

    private void write(byte[] bytes) throws IOException {
        process.getOutputStream().write(bytes);
        process.getOutputStream().flush();
    }

    @Override
    public void run() {
        try {
            BufferedReader lines = new BufferedReader(new InputStreamReader(process.getInputStream(), "UTF-8"));
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                hear(line);
            }
        } catch (IOException error) {
            System.err.println("omr: " + error);
        }
        process.destroy();
        failAll();
    }

    private synchronized void hear(String line) throws IOException {
        String[] words = line.split(" ", 4);
        if (line.startsWith("omr: worker? ")) {
            write(resource(words[2]));
        } else if (line.equals("omr: ready")) {
            write(unsent.toString().getBytes("UTF-8"));
            unsent = null;
        } else if (line.equals("omr: ticket?")) {
            write((ticket + "\n").getBytes("UTF-8"));
        } else if (line.startsWith("omr: done ") || line.startsWith("omr: failed ")) {
            ((CompletableFuture) open.remove(words[2])).complete(words.length > 3 ? words[3] : "");
        } else {
            lastWords = line;
            System.err.println(line);
        }
    }

    private synchronized void failAll() {
        for (Object outcome : open.values()) {
            ((CompletableFuture) outcome).complete("OpenMR's agent has ended: " + lastWords);
        }
        open = null;
    }
}
