import java.io.File;
import java.io.FileOutputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.codehaus.janino.SimpleCompiler;
import org.codehaus.janino.util.ClassFile;

/**
 * Compiles the bridge, packs it in a jar with the workers, and runs its driver.
 *
 * <p>All of these files are for Janino, which knows neither lambdas nor type arguments.
 */
public class Start {
    /** The folder with the sources, then the arguments of bootstrap.sh. */
    public static void main(String[] arguments) throws Exception {
        File folder = new File(arguments[0]);
        File jar = new File(folder, "omr-bridge.jar");
        ClassLoader spark = Thread.currentThread().getContextClassLoader();
        ZipOutputStream archive = new ZipOutputStream(new FileOutputStream(jar));
        archive.setLevel(0);

        ClassLoader earlier = spark;
        for (String name : new String[] {"Agent", "Partition", "Driver"}) {
            SimpleCompiler compiler = new SimpleCompiler();
            compiler.setParentClassLoader(earlier);
            compiler.cookFile(new File(folder, name + ".java"), "UTF-8");
            for (ClassFile compiled : compiler.getClassFiles()) {
                add(archive, compiled.getThisClassName().replace('.', '/') + ".class", compiled.toByteArray());
            }
            earlier = compiler.getClassLoader();
        }
        for (String name : new String[] {"bootstrap.sh", "x86_64", "aarch64"}) {
            if (new File(folder, name).exists()) {
                add(archive, "omr/" + name, Files.readAllBytes(new File(folder, name).toPath()));
            }
        }
        archive.close();

        ClassLoader bridge = new URLClassLoader(new URL[] {jar.toURI().toURL()}, spark);
        Thread.currentThread().setContextClassLoader(bridge);
        arguments[0] = jar.toURI().toString();
        bridge.loadClass("omr.Driver").getMethod("main", String[].class).invoke(null, new Object[] {arguments});
    }

    private static void add(ZipOutputStream archive, String name, byte[] content) throws Exception {
        archive.putNextEntry(new ZipEntry(name));
        archive.write(content);
    }
}
