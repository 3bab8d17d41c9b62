package tls;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static support.Support.HOST;

import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/**
 * A throw-away certificate authority in a folder of its own: ca.crt, server.crt and server.key for
 * the server, and trust.p12 and client.p12 for Java. All authorities have the same name, so a
 * client offers a foreign certificate and it is the server that must refuse it.
 */
record Authority(Path folder) {
    static final String PASSWORD = "changeit";
    private static final String NEW_CERTIFICATE = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 ";
    private static final String SIGNED = " -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";

    static Authority create(Path folder) throws Exception {
        var authority = new Authority(Files.createDirectory(folder));
        authority.issue("ca", "");
        authority.issue("server", SIGNED + " -addext subjectAltName=IP:" + HOST + ",DNS:localhost");
        authority.issue("client", SIGNED);
        authority.openssl("pkcs12 -export -in client.crt -inkey client.key -out client.p12 -passout pass:" + PASSWORD);
        authority.writeTrustStore();
        return authority;
    }

    Path file(String name) {
        return folder.resolve(name);
    }

    private void issue(String name, String options) throws Exception {
        openssl(NEW_CERTIFICATE + "-subj /CN=%1$s -keyout %1$s.key -out %1$s.crt".formatted(name) + options);
    }

    private void openssl(String arguments) throws Exception {
        var process = new ProcessBuilder(("openssl " + arguments).split(" "))
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .start();
        String output = new String(process.getInputStream().readAllBytes());
        assertEquals(0, process.waitFor(), output);
    }

    private void writeTrustStore() throws Exception {
        var store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        try (var input = Files.newInputStream(file("ca.crt"));
                var output = Files.newOutputStream(file("trust.p12"))) {
            store.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(input));
            store.store(output, PASSWORD.toCharArray());
        }
    }
}
