"""bloomery-tool's ways of reaching a server."""

import re
import socket
import subprocess

from harness import ROOT, free_port
from tool_support import CONNECTION, FAILED, USAGE, ToolTest, lines_of


class ConnectionTest(ToolTest):
    def assert_reaches(self, *args, **options):
        self.assertEqual(self.tool("query", "k", *args, stdin=b"x\n", **options), b"x\n")

    def test_passwords_users_urls_and_sockets(self):
        path = self.scratch / "socket"
        self.serve("--requirepass", "p@ss/word", "--unixsocket", path)
        self.client("AUTH", "p@ss/word")
        self.client("ACL", "SETUSER", "reader", "on", ">secret", "~k", "+@all", "-@write")
        self.client("SELECT", 2)
        self.client("BF.ADD", "k", "x")
        self.assert_reaches("-h", "localhost", "-a", "p@ss/word", "--no-auth-warning", "-n", 2)
        self.assert_reaches("-n2", env={"REDISCLI_AUTH": "p@ss/word"})
        self.assert_reaches(
            "-n2", "--user", "reader", "--pass", "secret", env={"REDISCLI_AUTH": "no"}
        )
        self.assert_fails(CONNECTION, "needs a password", "status")
        self.assert_fails(CONNECTION, "WRONGPASS", "status", "-a", "wrong")
        self.assert_fails(FAILED, "NOPERM", "load", "k", "--user=reader", "-a", "secret")
        self.assert_fails(FAILED, "DB index", "status", "-a", "p@ss/word", "-n", 99)
        self.address = ()
        self.assert_reaches("-s", path, "-a", "p@ss/word", "-n", 2)
        for who in "p%40ss%2fword", ":p%40ss%2Fword", "default:p@ss/word", "reader:secret":
            self.assert_reaches("-u", f"redis://{who}@127.0.0.1:{self.server.port}/2")
        self.assert_reaches(
            "-n", 2, "-u", f"redis://reader:secret@[127.0.0.1]:{self.server.port}/5"
        )

    def test_the_application_user_of_the_manual_can_load_and_query(self):
        manual = (ROOT / "docs" / "security.md").read_text()
        self.serve("--user", *re.search(r"(?m)^user (app .*)", manual)[1].split())
        self.address += ("--user", "app", "--pass", "first-password")
        self.tool("load", "seen:ids", stdin=b"a\n")
        self.tool("load", "seen:ids", stdin=b"b\n")
        self.tool("load", "seen:ids", "--rebuild", stdin=b"a\nb\nc\n")
        self.assertEqual(self.tool("query", "seen:ids", stdin=b"a\nx\nc\n"), b"a\nc\n")
        self.assert_fails(FAILED, "there is no filter", "query", "seen:none", stdin=b"a\n")
        self.client("CF.ADD", "seen:cuckoo", "a")
        for key in "other", "seen:cuckoo":
            self.assert_fails(FAILED, "NOPERM", "query", key, stdin=b"a\n")

    def test_a_first_load_without_a_draft_never_says_absent_until_it_is_whole(self):
        rights = "on", ">secret", "~*", "+@bloom", "+@counting", "+@cuckoo"
        self.serve("--user", "app", *rights)
        self.address += ("--user", "app", "--pass", "secret")
        for kind, prefix in ("bloom", "BF"), ("counting", "CBF"), ("cuckoo", "CF"):
            load = "load", kind, "--kind", kind, "--exec"
            self.assert_fails(FAILED, f"{prefix}.ACCEPT", *load, "seq 5000; exit 1")
            self.assert_error("INCOMPLETE", self.client, f"{prefix}.EXISTS", kind, "unread")
            self.client("DEL", kind)
            self.assertEqual(self.json(*load, "seq 3")["added"], 3)
            self.assertEqual(self.client(f"{prefix}.MEXISTS", kind, 3, "stranger"), [1, 0])
        self.assert_fails(FAILED, "incomplete", "load", "again", "--exec", "exit 1")
        self.tool("load", "again", stdin=b"a\n")
        self.assertIn("send BF.ACCEPT", self.said)
        self.client("ACL", "SETUSER", "app", "-bf.distrust")
        self.assert_fails(FAILED, "NOPERM", "load", "none", stdin=b"a\n")
        self.assertEqual(self.client("EXISTS", "none"), 0)

    def test_bad_addresses_are_refused_without_showing_the_password(self):
        self.serve()
        urls = {
            "http://secret@localhost": "must start with redis://",
            "redis://secret%zz@localhost": "%25",
            "redis://secret@[::1": "IPv6",
            "redis://secret@localhost:99999": "port",
            "redis://secret@localhost/first": "database",
            "redis://secret@localhost?ssl=true": "parameters",
        }
        for url, message in urls.items():
            self.assert_fails(USAGE, message, "status", "-u", url)
            self.assertNotIn("secret", self.said)
        self.assert_fails(USAGE, "needs a password", "status", "--user", "reader")

    def test_a_server_that_is_down_or_silent(self):
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            port = silent.getsockname()[1]
            self.assert_fails(CONNECTION, f"127.0.0.1 port {port}", "status", "-p", port)
            silent.listen()
            self.assert_fails(CONNECTION, "did not answer in time", "status", "-p", port, "-t", 1)

    def certificate(self, name):
        cert, key = self.scratch / f"{name}.crt", self.scratch / f"{name}.key"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
        )
        command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
        subprocess.run([*command, "-out", cert, "-keyout", key], check=True, capture_output=True)
        return cert, key

    def test_tls_verifies_both_sides(self):
        (cert, key), (user_cert, user_key) = self.certificate("localhost"), self.certificate("user")
        port = free_port()
        files = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", user_cert)
        self.serve("--tls-port", port, *files)
        self.address = ("-p", port, "--cert", user_cert, "--key", user_key)
        trusting = ("--tls", "--cacert", cert, "-h", "localhost")
        self.tool("load", "k", *trusting, stdin=lines_of(["x", *range(30000)]))
        self.assertTrue(all(self.client("BF.MEXISTS", "k", *range(30000))))
        self.tool("import", "copy", "-", *trusting, stdin=self.tool("export", "k", "-", *trusting))
        self.assert_reaches("--cacert", cert, "--sni", "localhost")
        self.assert_reaches("--insecure")
        self.assert_fails(CONNECTION, "not trusted", "status", "--tls", "-h", "localhost")
        self.assert_fails(CONNECTION, "not for 127.0.0.1", "status", "--cacert", cert)
        self.assert_fails(CONNECTION, "not for other", "status", *trusting, "--sni", "other")
        self.assert_fails(USAGE, "as its key", "status", *trusting, "--key", key)
        self.assert_fails(USAGE, "No such file", "status", "--cacert", self.scratch / "none")
        self.address = ()
        url = ("-u", f"rediss://localhost:{port}")
        self.assert_reaches(
            *url, "--cert", user_cert, "--key", user_key, env={"SSL_CERT_FILE": str(cert)}
        )
        self.tool("status", *url, "--cacert", cert, status=CONNECTION)
        self.tool("status", "-p", port, status=CONNECTION)
        self.assert_fails(
            CONNECTION, "handshake", "status", "-p", self.server.port, "--tls", "-t", 1
        )
