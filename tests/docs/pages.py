"""The repository's Markdown files, and their parts."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README, DOCS = ROOT / "README.md", ROOT / "docs"
REFERENCE = DOCS / "reference"
PAGES = [README, *sorted(DOCS.rglob("*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


def blocks(page: Path, language: str) -> list[str]:
    return [body for named, body in FENCE.findall(page.read_text()) if named == language]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def spans(text: str) -> list[str]:
    return re.findall(r"`([^`]+)`", text)


def table(page: Path, first_heading: str) -> list[list[str]]:
    """The cells of the first table that begins with this heading."""
    text = re.search(rf"^\| {first_heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE)[1]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in text.splitlines()]
