"""CAs of several certificates, as an operator makes them with openssl."""

import hashlib
import re
import secrets
import ssl
import tempfile
from pathlib import Path

from tests.harness.certificates import Authority, new_key
from tests.harness.process import run, words

CA_NAMES = ("server-ca", "client-ca", "request-header-ca")
CENTURY = 36525

_EXTENSIONS = """
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid:always
basicConstraints = critical, CA:true
keyUsage = critical, digitalSignature, keyEncipherment, keyCertSign
"""


def pem_blocks(path: Path) -> list[str]:
    return re.findall(r"-----BEGIN .*?-----END [A-Z ]+-----\n", path.read_text(), re.DOTALL)


def pin_of_root(root: str) -> str:
    """What a token holds of a bundle of several certificates."""
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(root)).hexdigest()


def certify_ca(key: Path, name: str, issuer: Authority | None = None, days: int = CENTURY) -> str:
    """A CA's certificate, in PEM. With no `issuer` it is a root."""
    request = run("openssl", "req", "-new", "-key", key, "-subj", f"/CN={name}").stdout
    signer = ["-key", str(key)]
    if issuer:
        signer = words("-CA", issuer.certificate, "-CAkey", issuer.key)
    with tempfile.NamedTemporaryFile("w") as extensions:
        extensions.write(_EXTENSIONS)
        extensions.flush()
        terms = ("-days", str(days), "-extfile", extensions.name)
        return run("openssl", "x509", "-req", *signer, *terms, stdin=request).stdout


def intermediate(directory: Path, name: str, root: Authority, days: int = CENTURY) -> Authority:
    """Its file holds its own certificate, and then the root's."""
    directory.mkdir(parents=True, exist_ok=True)
    made = Authority.at(directory, name)
    own = certify_ca(new_key(made.key), f"{name}@{secrets.token_hex(4)}", root, days)
    made.certificate.write_text(own + root.certificate.read_text())
    return made


def cross_signed(directory: Path, name: str, old_root: Authority) -> Authority:
    """As k3s's rotation script leaves it.

    The certificates are an intermediate's, a new root's, that root's again as the old one signs
    it, and the old root's. The keys are the intermediate's and the new root's.
    """
    directory.mkdir(parents=True, exist_ok=True)
    root, root_name = Authority.at(directory, f"{name}-root"), f"root@{secrets.token_hex(4)}"
    root.certificate.write_text(certify_ca(new_key(root.key), root_name))
    made = intermediate(directory, name, root)
    with made.certificate.open("a") as bundle:
        bundle.write(certify_ca(root.key, root_name, old_root) + old_root.certificate.read_text())
    with made.key.open("a") as keys:
        keys.write(root.key.read_text())
    return made
