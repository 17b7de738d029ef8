"""The manual describes every command, option and environment variable. test_store.py checks views and columns."""
import re

import pytest

from manual import PAGES, commands, name_of, prose
from support import ROOT

DOCS = ROOT / "docs"


def mentions(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


def test_every_command_and_option():
    index, missing = (DOCS / "commands/README.md").read_text(), []
    for name, command in commands().items():
        assert f"[`{name}`]" in index
        text = index if name == "help" else (DOCS / f"commands/{name}.md").read_text()
        for option in command["options"]:
            forms = [f"--{option['name']}", *([f"-{option['letter']}"] if option["letter"] else []), *option["choices"]]
            page = index if option["name"] == "help" else text
            missing += [(name, form) for form in forms if not mentions(page, form)]
    assert missing == []


def test_options_in_running_text_exist():
    unknown = []
    for page in PAGES:
        for name, rest in re.findall(r"`fragtrace ([a-z]+)\b([^`]*)`", prose(page)):
            known = {option["name"] for option in commands()[name]["options"]}
            unknown += [(name_of(page), name, option) for option in re.findall(r"--([\w-]+)", rest.split(" -- ")[0])
                        if option not in known]
    assert unknown == []


def test_every_environment_variable():
    sources = "".join(path.read_text() for part in ("preload", "analyzer", "common")
                      for path in (ROOT / part).rglob("*.[ch]"))
    variables = {*re.findall(r'"(FRAGTRACE_[A-Z_]+)["=]', sources), *re.findall(r'getenv\("(\w+)"\)', sources)}
    assert {"FRAGTRACE_OUTPUT", "NO_COLOR"} <= variables
    text = (DOCS / "environment.md").read_text()
    assert [name for name in sorted(variables) if f"`{name}`" not in text] == []
    assert set(re.findall(r"FRAGTRACE_\w+", text)) <= variables


def test_every_function_of_the_header():
    header = (ROOT / "preload/include/fragtrace.h").read_text()
    functions = set(re.findall(r"FRAGTRACE_API void (fragtrace_\w+)", header))
    assert "fragtrace_mark" in functions
    assert [name for name in sorted(functions) if not mentions((DOCS / "pools.md").read_text(), name)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []
    assert re.findall(r"^@[A-Z]+@$", page.read_text(), re.M) == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []
