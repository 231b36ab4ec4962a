"""Credentials for the lab's users and services, signed with a cluster's own CA."""

import json
import secrets
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tests.harness.process import run

# Only `openssl ca` takes an expiry to the second, and it cannot run without all this.
_CA_CONFIG = """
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
commonName = supplied
[extensions]
{extensions}
"""


@dataclass(frozen=True)
class Authority:
    certificate: Path
    key: Path

    @staticmethod
    def at(directory: Path, name: str) -> "Authority":
        return Authority(directory / f"{name}.crt", directory / f"{name}.key")

    def issue(
        self, path: Path, subject: str, *, dns_name: str = "", expiry: datetime | None = None
    ) -> Path:
        """Writes a certificate and its new key to one file: a server's if it has a `dns_name`."""
        expiry = expiry or datetime.now(timezone.utc) + timedelta(days=1)
        extensions = "extendedKeyUsage = clientAuth"
        if dns_name:
            extensions = f"extendedKeyUsage = serverAuth\nsubjectAltName = DNS:{dns_name}"
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            (scratch / "index").touch()
            (scratch / "serial").write_text(secrets.token_hex(8))
            (scratch / "config").write_text(_CA_CONFIG.format(scratch=name, extensions=extensions))
            run(
                *("openssl", "req", "-new", "-newkey", "ec", "-nodes", "-subj", subject),
                *("-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-keyout", scratch / "key", "-out", scratch / "request"),
            )
            signed = run(
                *("openssl", "ca", "-batch", "-notext", "-config", scratch / "config"),
                *("-cert", self.certificate, "-keyfile", self.key, "-in", scratch / "request"),
                *("-enddate", expiry.strftime("%Y%m%d%H%M%SZ")),
            )
            path.write_text(signed.stdout + (scratch / "key").read_text())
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
