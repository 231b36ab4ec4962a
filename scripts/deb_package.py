"""Builds the Debian package from a build folder, by way of `cmake --install`. It needs no root."""

import argparse
import gzip
import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from program_files import Unusable, output

_PACKAGING = Path(__file__).resolve().parents[1] / "packaging"
_CONFFILES = ("server.yaml", "agent.yaml")
_CONTROL = """Package: postern
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {size}
Depends: {depends}
Suggests: bash-completion, nftables, openssh-client
Section: admin
Priority: optional
Description: door between a Kubernetes control plane and nodes behind NAT
 A node joins with one token and dials out. kubectl's logs, exec and
 port-forward, and webhooks, then work through its tunnel. This package has
 the server, the agent and the administrative commands.
"""


def build(build_folder: Path, destination: Path, revision: str, maintainer: str) -> Path:
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) / "debian/postern"
        _stage(build_folder, root)
        program = root / "usr/bin/postern"
        version = f"{output(program, '--version').split()[1]}-{revision}"
        architecture = output("dpkg", "--print-architecture").strip()
        files = sorted(path for path in root.rglob("*") if path.is_file())
        control = _CONTROL.format(
            version=version,
            architecture=architecture,
            maintainer=maintainer,
            size=sum(path.stat().st_size // 1024 + 1 for path in files),
            depends=", ".join(_linked_packages(program, Path(scratch))),
        )
        _write_control(root, control, files)
        package = destination / f"postern_{version}_{architecture}.deb"
        output("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, package)
    return package


def _stage(build_folder: Path, root: Path) -> None:
    install = ("cmake", "--install", build_folder, "--prefix", "/usr", "--strip")
    output("env", f"DESTDIR={root}", *install)
    page = root / "usr/share/man/man1/postern.1"
    page.with_suffix(".1.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
    page.unlink()
    docs = root / "usr/share/doc/postern"
    shutil.copyfile(docs / "LICENSE", docs / "copyright")
    (root / "etc/postern").mkdir(parents=True)
    for name in _CONFFILES:
        shutil.copyfile(docs / "examples" / name, root / "etc/postern" / name)


def _linked_packages(program: Path, scratch: Path) -> list[str]:
    (scratch / "debian/control").touch()  # dpkg-shlibdeps insists on one.
    found = output("dpkg-shlibdeps", "-O", program, cwd=scratch)
    return found.strip().removeprefix("shlibs:Depends=").split(", ")


def _write_control(root: Path, control: str, files: list[Path]) -> None:
    folder = root / "DEBIAN"
    folder.mkdir()
    (folder / "control").write_text(control)
    (folder / "conffiles").write_text("".join(f"/etc/postern/{name}\n" for name in _CONFFILES))
    sums = (
        f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n"
        for path in files
        if not path.is_relative_to(root / "etc")
    )
    (folder / "md5sums").write_text("".join(sums))
    for script in (_PACKAGING / "debian").glob("*.sh"):
        shutil.copyfile(script, folder / script.stem)
        (folder / script.stem).chmod(0o755)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder, with postern built in it")
    parser.add_argument("destination", type=Path, help="the folder to write the package in")
    parser.add_argument("--revision", default="1", help="Debian's part of the version (default: 1)")
    parser.add_argument("--maintainer", default="Postern's authors <postern@localhost>")
    options = parser.parse_args()
    if not re.fullmatch(r"[A-Za-z0-9+.~]+", options.revision):
        parser.error("--revision takes letters, digits, +, . and ~")
    try:
        print(build(options.build, options.destination, options.revision, options.maintainer))
    except (Unusable, OSError) as problem:
        sys.exit(f"{parser.prog}: {problem}")


if __name__ == "__main__":
    main()
