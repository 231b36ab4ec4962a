"""Checks that each Markdown link leads somewhere, and that each page named in any file exists."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

TOP = Path(__file__).resolve().parents[1]

CODE_BLOCK = re.compile(r"^ *(`{3,}|~{3,}).*?^ *\1", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"(`+).+?\1")
HEADING = re.compile(r"^#{1,6} +(.+?) *$", re.MULTILINE)
# An inline link, the definition of a reference, or HTML.
LINK = re.compile(r'(?:\]\(|^ *\[[^\]\n]+\]: +|\b(?:src|href)=")([^\s)"]+)', re.MULTILINE)
# Not the tail of a URL, which is some other project's page.
NAMED_PAGE = re.compile(r"\w+://\S+|(?<![\w-])(docs/[\w./-]+\.md(?:#[\w-]+)?)")


def blank(pattern: re.Pattern[str], text: str) -> str:
    """Removes the matches but not their line breaks, so that lines keep their numbers."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)


@cache
def anchors(page: Path) -> set[str]:
    """Those that GitHub makes of the page's headings."""
    seen: Counter[str] = Counter()
    for heading in HEADING.findall(blank(CODE_BLOCK, page.read_text())):
        words = re.sub(r"\]\(.*?\)", "", heading).lower()
        seen[re.sub(r"[^\w -]", "", words).replace(" ", "-")] += 1
    return {f"{name}-{i}" if i else name for name, count in seen.items() for i in range(count)}


def fault(link: str, folder: Path, page: Path) -> str | None:
    """Why a link in `page`, relative to `folder`, leads nowhere. Other sites are not asked."""
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return None
    target = (folder / unquote(url.path)).resolve() if url.path else page
    if not target.exists():
        return "no such file"
    if url.fragment and target.suffix == ".md" and unquote(url.fragment) not in anchors(target):
        return "no such heading"
    return None


def faults(path: Path) -> Iterator[str]:
    text = path.read_text(errors="replace")
    searches = [(NAMED_PAGE, text, TOP)]
    if path.suffix == ".md":
        searches.append((LINK, blank(CODE_SPAN, blank(CODE_BLOCK, text)), path.parent))
    for pattern, searched, folder in searches:
        for match in pattern.finditer(searched):
            if match[1] and (why := fault(match[1], folder, path)):
                line = searched.count("\n", 0, match.start()) + 1
                yield f"{path.relative_to(TOP)}:{line}: {match[1]}: {why}"


def main() -> int:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=TOP, text=True).split("\0")
    paths = (TOP / name for name in names)
    found = sorted({line for path in paths if path.is_file() for line in faults(path)})
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
