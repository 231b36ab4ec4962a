"""Checks that src/ keeps to the layers that src/CMakeLists.txt declares."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"

# What a module must never come to use, however the list changes.
APART = {
    "agent": ("auth", "store", "gateway", "routing", "tunnel/ssh", "tunnel/konnectivity"),
    "gateway": ("tunnel", "routing", "store"),
}

Layers = dict[str, set[str]]


def read_layers() -> Layers:
    """Each module, in order, with all that it may include."""
    calls = re.findall(r"(?m)^postern_module\(([^)]*)\)", (SOURCE / "CMakeLists.txt").read_text())
    layers: Layers = {}
    for module, *uses in map(str.split, calls):
        layers[module] = {module}.union(*(layers.get(used, ()) for used in uses))
    return layers


def module_of(name: Path, layers: Layers) -> str:
    return next((str(folder) for folder in name.parents if str(folder) in layers), "no module")


def faults_of_list(layers: Layers) -> Iterator[str]:
    for module, others in APART.items():
        for other in sorted(layers[module].intersection(others)):
            yield f"src/CMakeLists.txt: {module} may not use {other}"
    # With each folder's modules in one run of the list, no two folders use each other.
    folders = [module.partition("/")[0] for module in layers]
    for place, folder in enumerate(folders[1:], start=1):
        if folder != folders[place - 1] and folder in folders[:place]:
            yield f"src/CMakeLists.txt: the modules of {folder} must stand together"


def faults_of_files(layers: Layers) -> Iterator[str]:
    for path in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cc")]):
        name = path.relative_to(SOURCE)
        module = module_of(name, layers)
        for header in re.findall(r'(?m)^#include "([^"]+)"', path.read_text()):
            if (used := module_of(Path(header), layers)) not in layers.get(module, ()):
                yield f"src/{name}: {module} may not use {used}, for {header}"


if __name__ == "__main__":
    declared = read_layers()
    sys.exit("\n".join([*faults_of_list(declared), *faults_of_files(declared)]) or 0)
