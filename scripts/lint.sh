#!/bin/bash
# Every static check. Takes a configured build directory, for clang-tidy, and then
# --all to look for missing includes outside the library too.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build/lint}

files() { git ls-files -z --cached --others --exclude-standard "$@"; }

echo "layering" && python3 scripts/check_layers.py
echo "links" && python3 scripts/check_links.py
echo "clang-format" && files '*.cc' '*.h' | xargs -0 clang-format-19 --dry-run --Werror
echo "flake8" && files '*.py' | xargs -0 flake8 --max-line-length 100
echo "mypy" && files '*.py' ':!:*/test_*.py' | xargs -0 mypy --strict
echo "shellcheck" && files '*.sh' .ci/run | xargs -0 shellcheck
# That preset has a few large translation units, so the libraries' headers are seldom read.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1 # As for the compiler.
python3 scripts/strict_includes.py "$build" "${@:2}"
echo "clang-tidy" && run-clang-tidy-19 -quiet -p "$build/strict" -j "$(nproc)"
