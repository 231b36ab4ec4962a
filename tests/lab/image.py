"""The lab's one container image: this machine's static busybox. It is the pause image too."""

import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path

from tests.harness.process import run
from tests.lab import tools

IMAGE = "lab.test/busybox:1"


def write_image(path: Path) -> None:
    """Writes an archive for `ctr images import`."""
    layer = _layer()
    config = {
        "architecture": tools.architecture(),
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        _add(archive, "manifest.json", json.dumps(manifest).encode())
        _add(archive, "config.json", json.dumps(config).encode())
        _add(archive, "layer.tar", layer)


def _layer() -> bytes:
    busybox = Path(shutil.which("busybox") or "busybox")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        _add(archive, "bin", kind=tarfile.DIRTYPE)
        _add(archive, "tmp", kind=tarfile.DIRTYPE)
        _add(archive, "bin/busybox", busybox.read_bytes())
        for applet in run(busybox, "--list").stdout.split():
            if applet != "busybox":
                _add(archive, f"bin/{applet}", kind=tarfile.SYMTYPE, link="busybox")
    return buffer.getvalue()


def _add(
    archive: tarfile.TarFile,
    name: str,
    content: bytes = b"",
    *,
    kind: bytes = tarfile.REGTYPE,
    link: str = "",
) -> None:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.size, entry.mode = kind, link, len(content), 0o755
    archive.addfile(entry, io.BytesIO(content))
