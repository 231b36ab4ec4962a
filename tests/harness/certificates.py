"""Keys, CAs and certificates, made and read by openssl so that Postern is not its own judge."""

import json
import secrets
import ssl
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tests.harness.process import Argument, run

ECDSA = ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048")

# Only `openssl ca` takes an expiry to the second, and it cannot run without all this.
_CA_CONFIG = """
oid_section = oids
[oids]
kubernetesUID = 1.3.6.1.4.1.57683.2
[req]
distinguished_name = policy
[ca]
default_ca = lab
[lab]
database = {scratch}/index
serial = {scratch}/serial
new_certs_dir = {scratch}
default_md = sha256
policy = policy
x509_extensions = extensions
[policy]
organizationName = optional
commonName = optional
kubernetesUID = optional
[extensions]
{extensions}
"""


def new_key(path: Path, algorithm: Sequence[str] = ECDSA) -> Path:
    run("openssl", "genpkey", *algorithm, "-out", path)
    return path


def _with_key(key: Path) -> tuple[Argument, ...]:
    """Options of `openssl req`, which makes the key if there is none. That saves a process."""
    if key.exists():
        return ("-key", key)
    return ("-newkey", "ec", *ECDSA[2:], "-noenc", "-keyout", key)


def signing_request(key: Path, subject: str = "/") -> bytes:
    """A PKCS#10 request, in DER. It makes the key if need be."""
    pem = run("openssl", "req", "-new", *_with_key(key), "-subj", subject).stdout
    return ssl.PEM_cert_to_DER_cert(pem.replace("CERTIFICATE REQUEST", "CERTIFICATE"))


@dataclass(frozen=True)
class Certificate:
    """The first certificate in a file."""

    path: Path

    def subject(self) -> set[str]:
        return set(self._show("-subject", "-nameopt", "RFC2253").partition("=")[2].split(","))

    def extension(self, name: str) -> set[str]:
        _title, _, values = self._show("-ext", name).partition("\n")
        return set(values.strip().split(", "))

    def expiry(self) -> datetime:
        seconds = ssl.cert_time_to_seconds(self._show("-enddate").partition("=")[2])
        return datetime.fromtimestamp(seconds, timezone.utc)

    def belongs_to(self, key: Path) -> bool:
        return self._show("-pubkey") == run("openssl", "pkey", "-pubout", "-in", key).stdout.strip()

    def is_signed_by(self, ca: Path) -> bool:
        return run("openssl", "verify", "-CAfile", ca, self.path, check=False).returncode == 0

    def leads_to(self, ca: Path) -> bool:
        """With the help of the other certificates in its file."""
        verify = ("openssl", "verify", "-CAfile", ca, "-untrusted", self.path, self.path)
        return run(*verify, check=False).returncode == 0

    def _show(self, *options: str) -> str:
        # Or it would spend most of its time on reading the system's CAs.
        env = {"SSL_CERT_FILE": "/dev/null"}
        return run("openssl", "x509", "-noout", "-in", self.path, *options, env=env).stdout.strip()


@dataclass(frozen=True)
class Authority:
    certificate: Path
    key: Path

    @staticmethod
    def at(directory: Path, name: str) -> "Authority":
        return Authority(directory / f"{name}.crt", directory / f"{name}.key")

    @staticmethod
    def create(directory: Path, name: str, algorithm: Sequence[str] = ECDSA) -> "Authority":
        directory.mkdir(parents=True, exist_ok=True)
        made = Authority.at(directory, name)
        run(
            *("openssl", "req", "-x509", "-days", "3650", "-subj", f"/CN={name}"),
            *("-key", new_key(made.key, algorithm), "-out", made.certificate),
        )
        return made

    def issue(
        self,
        path: Path,
        subject: str,
        *,
        dns_name: str = "",
        key: Path | None = None,
        start: datetime | None = None,
        expiry: datetime | None = None,
    ) -> Path:
        """Writes a certificate and its key to one file: a server's if it has a `dns_name`."""
        now = datetime.now(timezone.utc)
        start, expiry = start or now, expiry or now + timedelta(days=1)
        extensions = "extendedKeyUsage = clientAuth"
        if dns_name:
            extensions = f"extendedKeyUsage = serverAuth\nsubjectAltName = DNS:{dns_name}"
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            (scratch / "index").touch()
            (scratch / "serial").write_text(secrets.token_hex(8))
            (scratch / "config").write_text(_CA_CONFIG.format(scratch=name, extensions=extensions))
            key = key or scratch / "key"
            request = scratch / "request"
            run(
                *("openssl", "req", "-new", "-utf8", "-config", scratch / "config"),
                *(*_with_key(key), "-subj", subject, "-out", request),
            )
            signed = run(
                *("openssl", "ca", "-batch", "-notext", "-config", scratch / "config"),
                *("-cert", self.certificate, "-keyfile", self.key, "-in", request),
                *("-startdate", start.strftime("%Y%m%d%H%M%SZ")),
                *("-enddate", expiry.strftime("%Y%m%d%H%M%SZ")),
            )
            path.write_text(signed.stdout + key.read_text())
        return path


def write_kubeconfig(path: Path, server: str, ca: Path, credential: Path | str) -> Path:
    """`credential` is a file from `Authority.issue`, or a bearer token."""
    user = {"token": credential}
    if isinstance(credential, Path):
        user = {"client-certificate": str(credential), "client-key": str(credential)}
    cluster = {"server": server, "certificate-authority": str(ca)}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
    }
    path.write_text(json.dumps(kubeconfig, indent=2))
    return path
