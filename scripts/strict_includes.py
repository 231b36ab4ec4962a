"""Has Clang notice a missing #include, though the build compiles many files as one.

    python3 scripts/strict_includes.py BUILD_DIRECTORY          in the library's files
    python3 scripts/strict_includes.py BUILD_DIRECTORY --all    also tests, fuzzers and benchmarks

To compile each file alone would take half an hour. So this writes the build's compile commands to
BUILD_DIRECTORY/strict, for clang-tidy, with flags that make each file a module of its own. Clang
then hides from a file every name and macro that the file's own includes do not bring, and still
reads each header only once.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
OWN_FILES = [
    path
    for folder in ("src", "fuzz", "bench")
    for kind in ("*.h", "*.cc")
    for path in sorted((REPOSITORY / folder).rglob(kind))
]

# The system's C headers are quick to read again for each file, and some must be.
_READ_AGAIN = re.compile(r"cassert|(?!rapidcheck)\w+\.h|(arpa|linux|net|netinet|sys)/.*")


def found(pattern: str) -> list[str]:
    texts = (path.read_text() for path in OWN_FILES)
    return sorted({each for text in texts for each in re.findall(pattern, text, re.MULTILINE)})


def given_to_all() -> Iterator[str]:
    """Lines that come before every file."""
    yield "#include <sys/types.h>"  # Or Clang loses sight of its types within OpenSSL's headers.
    # An unnamed namespace would otherwise belong to the first file that opens it.
    yield "namespace {}"
    for name in found(r"^namespace (postern\S*)"):
        yield f"namespace {name} {{ namespace {{}} }}"


def modules(compiler: str) -> dict[str, list[Path]]:
    """Each file and each standard header is one. So is each library, whose headers overlap."""
    verbose = (compiler, "-E", "-v", "-xc++", "/dev/null")
    listing = subprocess.run(verbose, capture_output=True, text=True, check=True).stderr
    folders = [Path(line).resolve() for line in re.findall(r"(?m)^ (/\S+)$", listing)]
    headers = {str(path.relative_to(REPOSITORY)): [path] for path in OWN_FILES}
    for name in found(r"^#include <([^>]+)>"):
        if not _READ_AGAIN.fullmatch(name):
            path = next(folder / name for folder in folders if (folder / name).is_file())
            headers.setdefault(f"<{name.partition('/')[0]}>", []).append(path)
    return headers


def flags_for(compiler: str, folder: Path) -> list[str]:
    module_map, prelude = folder / "module.modulemap", folder / "prelude.h"
    prelude.write_text("\n".join(given_to_all()))
    lines = ["module all {"]
    for name, paths in modules(compiler).items():
        lines += [f'module "{name}" {{', *(f'header "{path}"' for path in paths), "export * }"]
    module_map.write_text("\n".join([*lines, "}"]))
    return [
        *(f"-fmodule-map-file={module_map}", "-fmodule-name=all", "-include", str(prelude)),
        *("-Xclang", "-fmodules-local-submodule-visibility", "-w"),
    ]


def main(build: str, scope: str = "") -> None:
    units = json.loads((Path(build) / "compile_commands.json").read_text())
    folder = Path(build).resolve() / "strict"
    folder.mkdir(exist_ok=True)
    flags = flags_for(shlex.split(units[0]["command"])[0], folder)
    for unit in units:
        if scope == "--all" or "/postern_all.dir/" in unit["file"]:
            unit["command"] += f" {shlex.join(flags)}"
    (folder / "compile_commands.json").write_text(json.dumps(units, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
