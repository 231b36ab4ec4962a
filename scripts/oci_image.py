"""Builds the image, as an OCI archive, from a postern binary and the libraries that it loads.

One image serves every command: server, agent, tenant and probe.
The same files always give the same archive. It needs no Docker, and no root.
"""

import argparse
import gzip
import hashlib
import io
import json
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from program_files import Unusable, linked_libraries, output

DEFAULT_NAME = "localhost/postern:latest"

_PROGRAM = "/usr/bin/postern"
_LIBRARIES = "/usr/lib"
_DATA = "/var/lib/postern"
_USER = 1000
_OCI = "application/vnd.oci.image"
# By the e_machine of a little-endian, 64-bit ELF header.
_ARCHITECTURES = {21: "ppc64le", 62: "amd64", 183: "arm64", 243: "riscv64"}

Descriptor = dict[str, object]


def build(binary: Path, name: str = DEFAULT_NAME) -> bytes:
    """The archive. `name` is what the image is called once imported."""
    if not (tagged := re.fullmatch(r"[a-z0-9][\w.:/-]*:(\w[\w.-]*)", name, re.ASCII)):
        raise Unusable(f"{name!r} is not a name with a tag, such as {DEFAULT_NAME}")
    platform = {"architecture": _architecture(binary), "os": "linux"}
    layer = _tar({_PROGRAM: _stripped(binary), **_libraries(binary)}, mode=0o755, home=_DATA)
    files = {"oci-layout": _json({"imageLayoutVersion": "1.0.0"})}

    def blob(kind: str, content: bytes) -> Descriptor:
        files[f"blobs/{_digest(content).replace(':', '/')}"] = content
        return {"mediaType": f"{_OCI}.{kind}", "digest": _digest(content), "size": len(content)}

    config: dict[str, object] = {
        **platform,
        "config": {
            "User": f"{_USER}:{_USER}",
            "Entrypoint": [_PROGRAM],
            "Env": [f"LD_LIBRARY_PATH={_LIBRARIES}", f"POSTERN_DATA_DIR={_DATA}"],
        },
        "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_OCI}.manifest.v1+json",
        "config": blob("config.v1+json", _json(config)),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, compresslevel=6, mtime=0))],
    }
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": tagged[1]}
    entry = blob("manifest.v1+json", _json(manifest)) | {"platform": platform, "annotations": names}
    files["index.json"] = _json({"schemaVersion": 2, "manifests": [entry]})
    return _tar(files, mode=0o644)


def _architecture(binary: Path) -> str:
    with binary.open("rb") as file:
        header = file.read(20)
    machine = int.from_bytes(header[18:], "little")
    if not header.startswith(b"\x7fELF\x02\x01") or machine not in _ARCHITECTURES:
        raise Unusable(f"{binary} is not a Linux program for {', '.join(_ARCHITECTURES.values())}")
    return _ARCHITECTURES[machine]


def _stripped(binary: Path) -> bytes:
    if not shutil.which("strip"):
        return binary.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "postern"
        output("strip", "-o", copy, binary.resolve())
        return copy.read_bytes()


def _libraries(binary: Path) -> dict[str, bytes]:
    """By their paths in the image. The loader keeps its own, which the binary has written in."""
    libraries = linked_libraries(binary)
    folder = PurePosixPath(_LIBRARIES)
    return {str(folder / name): path.read_bytes() for name, path in libraries.items()}


def _tar(files: Mapping[str, bytes], mode: int, home: str = "") -> bytes:
    """In order of name, with their folders, and with no time. The user owns the folder `home`."""
    contents = {PurePosixPath(name.lstrip("/")): content for name, content in files.items()}
    owned = PurePosixPath(home.lstrip("/"))
    above = (folder for path in (*contents, owned) for folder in path.parents)
    folders = {folder for folder in (owned, *above) if folder.name}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(folders | contents.keys()):
            entry = tarfile.TarInfo(str(path))
            if path in folders:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            else:
                entry.size, entry.mode = len(contents[path]), mode
            if path == owned:
                entry.uid, entry.gid, entry.mode = _USER, _USER, 0o700
            archive.addfile(entry, io.BytesIO(contents.get(path, b"")))
    return buffer.getvalue()


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def main(name: str = DEFAULT_NAME) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a postern that runs on this machine")
    parser.add_argument("archive", type=Path, help="the file to write")
    parser.add_argument("--name", default=name, help="once imported (default: %(default)s)")
    options = parser.parse_args()
    try:
        options.archive.write_bytes(build(options.binary, options.name))
    except (Unusable, OSError) as problem:
        sys.exit(f"{parser.prog}: {problem}")


if __name__ == "__main__":
    main()
