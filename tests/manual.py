"""The pages of the manual, taken apart."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """A page's examples. Each follows as many empty lines as put it at its own place, for tracebacks."""
    text = page.read_text("utf-8")
    found = [match for match in FENCED.finditer(text) if match[1] == language]
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))
