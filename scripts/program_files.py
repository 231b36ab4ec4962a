"""What the image and the Debian package both ask about a program."""

import re
import subprocess
from pathlib import Path


class Unusable(Exception):
    pass


def output(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if result.returncode != 0:
        raise Unusable(f"{command[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def linked_libraries(program: Path) -> dict[str, Path]:
    """By name, with those that they link in turn. The loader's name is its path."""
    libraries = {}
    for line in output("ldd", program.resolve()).splitlines():
        if missing := re.fullmatch(r"\s*(\S+) => not found", line):
            raise Unusable(f"{program} needs {missing[1]}, which is not on this machine")
        if found := re.fullmatch(r"\s*(?:(\S+) => )?(/.*) \(0x\w+\)", line):
            libraries[found[1] or found[2]] = Path(found[2])
    return libraries
