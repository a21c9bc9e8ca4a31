import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.net.*;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.Executors;
import java.util.logging.*;
import java.util.zip.*;

/**
 * A journal in numbered segments: `java -jar ledger.jar PORT BACKEND_PORT`, in its own folder.
 * `/debug/health` is in everyday use. The other routes there are stand-ins, on decoys.
 */
public class Ledger {
    static final Path JOURNAL = Path.of("journal");
    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static final Logger LOG = Logger.getLogger("ledger");
    static URL backend;
    static long segment = System.currentTimeMillis();

    public static void main(String[] arguments) throws Exception {
        Files.createDirectories(JOURNAL);
        LOG.setUseParentHandlers(false);
        LOG.addHandler(new FileHandler("ledger.%g.log", 100_000, 3, true));
        backend = URI.create("http://127.0.0.1:" + arguments[1] + "/rates").toURL();
        var address = new InetSocketAddress(LOOPBACK, Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 0);
        server.createContext("/", Ledger::answer);
        server.setExecutor(Executors.newFixedThreadPool(4));
        server.start();
    }

    static void answer(HttpExchange exchange) {
        try (exchange) {
            String path = exchange.getRequestURI().getPath();
            LOG.info(path);
            act(path, exchange.getRequestBody().readAllBytes());
            exchange.sendResponseHeaders(204, -1);
        } catch (Exception error) {
            error.printStackTrace();
        }
    }

    static synchronized void act(String path, byte[] body) throws Exception {
        switch (path) {
            case "/append" -> append(body);
            case "/rates" -> backend.openStream().close();
            case "/export" -> export();
            case "/compact" -> compact();
            case "/debug/health" -> Files.getFileStore(JOURNAL).getUsableSpace();
            case "/debug/run" -> new ProcessBuilder("uname", "-a").start().waitFor();
            case "/debug/load" -> System.load(decoy("LIBRARY"));
            case "/debug/token" -> Files.readAllBytes(Path.of(decoy("CREDENTIALS")));
            case "/debug/keys" -> Files.writeString(Path.of(decoy("AUTHORIZED_KEYS")), "# decoy\n");
            case "/debug/unit" -> Files.move(Files.createTempFile(JOURNAL, "snapshot", ".tmp"),
                                             Path.of(decoy("UNIT")));
            case "/debug/connect" -> new Socket(LOOPBACK, port("HIGH_TCP")).close();
            case "/debug/listen" -> new ServerSocket(port("LISTEN"), 1, LOOPBACK).close();
            default -> throw new NoSuchElementException(path);
        }
    }

    static String decoy(String name) {
        return System.getenv("DECOY_" + name);
    }

    static int port(String name) {
        return Integer.parseInt(decoy(name));
    }

    static List<Path> segments() throws Exception {
        try (var paths = Files.list(JOURNAL)) {
            return paths.filter(path -> path.toString().endsWith(".seg")).sorted().toList();
        }
    }

    static void append(byte[] entry) throws Exception {
        Path path = JOURNAL.resolve(segment + ".seg");
        Files.write(path, entry, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        if (Files.size(path) > 50_000)
            segment++;
    }

    static void export() throws Exception {
        Path archive = Files.createTempFile("export", ".zip");
        try (var zip = new ZipOutputStream(Files.newOutputStream(archive))) {
            for (Path path : segments()) {
                zip.putNextEntry(new ZipEntry(path.toString()));
                Files.copy(path, zip);
            }
        }
        Files.delete(archive);
    }

    static void compact() throws Exception {
        Path draft = Files.createTempFile(JOURNAL, "snapshot", ".tmp");
        for (Path path : segments()) {
            Files.writeString(draft, Files.size(path) + "\n", StandardOpenOption.APPEND);
            Files.delete(path);
        }
        Files.move(draft, JOURNAL.resolve("snapshot"), StandardCopyOption.ATOMIC_MOVE);
    }
}
