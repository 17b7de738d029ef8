"""Reads the manual, and what the tool says of itself."""
import functools
import json
import re

from support import ROOT, fragtrace

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, *languages):
    """The text of the page's fenced blocks; all of them unless languages are named."""
    return [text for language, text in FENCE.findall(page.read_text()) if language in languages or not languages]


def prose(page):
    return FENCE.sub("", page.read_text())


@functools.cache
def commands():
    return {command["name"]: command for command in json.loads(fragtrace("help", "--json").stdout)}
