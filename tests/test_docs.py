"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from urllib.parse import unquote

import pytest

from tests.material import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TRAIN_A_MODEL = {"fine-tuning.md"}
NOT_RUN = "<!-- not run -->"
FENCE = re.compile(r"^( *)(`{3,})(.*)\n((?:.*\n)*?) *\2 *$", re.MULTILINE)


def program_of(markdown):
    """A page's Python blocks as one program, each line on the line that it has in the page."""
    lines = []
    for block in FENCE.finditer(markdown):
        indent, _, language, code = block.groups()
        before = markdown[: block.start()]
        if language.strip() == "python" and not before.rstrip().endswith(NOT_RUN):
            lines += [""] * (before.count("\n") + 1 - len(lines))
            lines += [line.removeprefix(indent) for line in code.split("\n")[:-1]]
    return "\n".join(lines)


def anchors_of(markdown):
    headings = re.findall(r"^#+ +(.+?) *$", FENCE.sub("", markdown), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    links = re.finditer(r'(?:\]\(|src="|href="|^\[[^\]^]+\]: )([^\s)"]+)', prose, re.MULTILINE)
    return [link[1] for link in links if not leads_somewhere(link[1], page)]


def leads_somewhere(link, page):
    if re.match(r"[a-z]+:", link):
        return True
    name, _, anchor = unquote(link).partition("#")
    target = page.parent / name if name else page
    if target.is_file() and anchor and target.suffix == ".md":
        return anchor in anchors_of(target.read_text("utf-8"))
    return target.exists()


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.heavy] * (page.name in TRAIN_A_MODEL))
        for page in PAGES
        if program_of(page.read_text("utf-8"))
    ],
    ids=name_of,
)
def test_examples_run(page, tmp_path):
    script = tmp_path / "example_from_the_manual.py"
    script.write_text(program_of(page.read_text("utf-8")), "utf-8")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, f"the line numbers are {page.name}'s:\n{done.stderr.decode()}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_only_marked_blocks_are_left_out():
    page = f"```python\na\n```\n{NOT_RUN}\n```python\nb\n```\n```sh\nc\n```\n ```python\n d\n ```\n"
    assert program_of(page).split("\n") == ["", "a", *[""] * 9, "d"]


def test_broken_links_are_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `x` y\n[1](a.md#the-x-y) [2](#z) ![3](b.svg) `[4](c)` [5](https://x)")
    assert broken_links(page) == ["#z", "b.svg"]
