"""CA files as real clusters have them: each form works, or stops the start and says why."""

from tests.e2e.applicant import KUBELET, Applicant
from tests.e2e.support import LoopbackTest
from tests.harness.ca_bundles import intermediate, pem_blocks
from tests.harness.certificates import RSA, Authority, Certificate
from tests.harness.postern import postern
from tests.harness.process import run


def openssl(*arguments):
    return run("openssl", *arguments).stdout


class CaFilesTest(LoopbackTest):
    def setUp(self):
        super().setUp()
        self.pki = self.directory / "pki"
        self.ca = Authority.create(self.pki, "ca")
        self.proxy = Authority.create(self.pki, "front-proxy-ca")

    def assert_works(self, root):
        """A node joins, and one that sends no key of its own can read the key that it is given."""
        server, target = self.start_server("--pki-dir", self.pki), self.new_target()
        agent = self.join(server, "--allow", target.port)
        self.assert_reachable(server, target)
        self.assertTrue(Certificate(agent.credentials_dir / f"{KUBELET}.crt").leads_to(root))
        answer = Applicant(server, self.directory, "old").ask(legacy=True)
        pair = self.write("old.pem", answer.text.encode())
        self.assertTrue(Certificate(pair).belongs_to(pair))

        agents_token = server.token
        server.admin("token", "rotate")
        self.assertEqual(server.token, agents_token)

    def assert_stops(self, cause):
        data_dir = self.directory / "control"
        where = ("--data-dir", data_dir, "--listen", "127.0.0.1:0", "--pki-dir", self.pki)
        with self.subTest(cause):
            self.assert_refused(postern("server", *where, check=False), cause)
            self.assertEqual([path for path in data_dir.rglob("*") if not path.is_dir()], [])

    def test_sec1_and_pkcs1_keys_with_parameters_comments_and_crlf(self):
        root = self.write("root.crt", self.ca.certificate.read_bytes())
        text = openssl("x509", "-text", "-in", root).strip()
        self.ca.certificate.write_bytes(f"# Ours\n{text}".replace("\n", "\r\n").encode())
        key = openssl("ecparam", "-name", "prime256v1") + openssl("ec", "-in", self.ca.key)
        self.ca.key.write_bytes(f"Bag Attributes\n{key}".replace("\n", "\r\n").encode())
        Authority.create(self.pki, "front-proxy-ca", RSA)
        self.proxy.key.write_text(openssl("rsa", "-traditional", "-in", self.proxy.key))
        self.assert_works(root)

    def test_ed25519_with_the_key_in_the_certificates_file(self):
        Authority.create(self.pki, "ca", ("-algorithm", "ED25519"))
        root = self.write("root.crt", self.ca.certificate.read_bytes())
        both = self.ca.key.read_text() + root.read_text()
        for path in self.ca.certificate, self.ca.key:
            path.write_text(both)
        self.assert_works(root)

    def test_an_external_ca_says_to_use_an_intermediate_and_that_works(self):
        root = Authority(self.ca.certificate, self.ca.key.rename(self.directory / "offline.key"))
        self.assert_stops("ca.key: no such file.* external CA.* intermediate")

        self.pki = self.directory / "intermediates"
        intermediate(self.pki, "ca", intermediate(self.directory, "middle", root))
        intermediate(self.pki, "front-proxy-ca", self.proxy)
        self.assert_works(root.certificate)

    def test_a_key_that_cannot_be_used_says_how_to_convert_it(self):
        plain = self.write("plain.key", self.ca.key.read_bytes())
        for form in "pkey", "ec":
            openssl(form, "-in", plain, "-aes256", "-passout", "pass:word", "-out", self.ca.key)
            self.assert_stops("ca.key: its private key is encrypted.*openssl pkey")
        openssl("pkey", "-in", plain, "-outform", "der", "-out", self.ca.key)
        self.assert_stops("ca.key: .*openssl pkey -inform der")

    def test_a_certificate_that_cannot_be_used_says_what_to_do(self):
        plain, out = self.write("plain.crt", self.ca.certificate.read_bytes()), self.ca.certificate
        openssl("x509", "-in", plain, "-outform", "der", "-out", out)
        self.assert_stops("ca.crt: .*openssl x509 -inform der")
        openssl("crl2pkcs7", "-nocrl", "-certfile", plain, "-out", out)
        self.assert_stops("ca.crt: .*openssl pkcs7")

        for extension, cause in (
            ("keyUsage=digitalSignature", "not a CA's certificate.*keyCertSign"),
            ("extendedKeyUsage=serverAuth", "client CA signs would be refused.*purpose"),
            ("nameConstraints=permitted;DNS:example.com", "server CA signs .*subtree"),
        ):
            limited = ("-subj", "/CN=ca", "-addext", extension, "-out", out)
            openssl("req", "-x509", "-key", self.ca.key, *limited)
            self.assert_stops(cause)

        intermediate(self.pki, "ca", self.proxy)
        out.write_text("".join(reversed(pem_blocks(out))))
        self.assert_stops("certificate 2 of 2; put that one first")
