"""The manual agrees with the product.

The tests marked `docs` run in `make docs`, after MkDocs has built the site and checked its links.
They run each page's snippets in order, in an empty folder: every Python block that does not follow
the comment NOT_RUN, and every `sh` or `console` block that follows the comment RUN. A `console`
block must print what it shows, where `...` stands for anything.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
import typer

from lexel.cli import _COMMANDS
from tests.material import ROOT
from tests.test_public_surface import PACKAGES, STORED

README, DOCS, SITE = ROOT / "README.md", ROOT / "docs", ROOT / "build/site"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
TRAIN_A_MODEL = {"fine-tuning.md"}  # these run in `make test-long`
RUN, NOT_RUN = "<!-- run -->", "<!-- not run -->"
FENCE = re.compile(r"^( *)(`{3,})(.*)\n((?:.*\n)*?) *\2 *$", re.MULTILINE)
# A page's shell blocks are run from within its Python, and what they print is checked afterwards.
SHELL = "__import__('os').system({!r}) and __import__('sys').exit('line {} failed')"


def read(page):
    return page.read_text("utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(markdown):
    """Each fenced block's line number, language and lines, and whether it is to be run."""
    for block in FENCE.finditer(markdown):
        indent, _, language, code = block.groups()
        language, before = language.strip(), markdown[: block.start()]
        mark = before.rstrip()
        is_run = not mark.endswith(NOT_RUN) if language == "python" else mark.endswith(RUN)
        lines = [line.removeprefix(indent) for line in code.split("\n")[:-1]]
        yield before.count("\n") + 1, language, lines, is_run


def script_of(language, lines):
    if language == "console":
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    return "\n".join(lines).replace("\\\n", " ")


def program_of(markdown):
    """A page's blocks as one Python program, each line on the line that it has in the page."""
    program = []
    for number, language, lines, is_run in blocks_of(markdown):
        if is_run:
            program += [""] * (number - len(program))
            script = script_of(language, lines)
            if language == "sh":
                lines = [SHELL.format(f"set -e\n{script}", number)]
            elif language == "console":  # judged by its output, since `lexel diff` exits with 1
                lines = [SHELL.format(f"exec >../{number}.txt 2>&1\n{script}\ntrue", number)]
            program += lines
    return "\n".join(program)


def run_page(page, scratch):
    (folder := scratch / "work").mkdir()
    if page == README:  # its reader is in a clone
        shutil.copytree(DOCS, folder / "docs")
    (script := folder / "example_from_the_manual.py").write_text(program_of(read(page)), "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, f"the line numbers are {page.name}'s:\n{done.stderr.decode()}"
    for number, language, lines, is_run in blocks_of(read(page)):
        if is_run and language == "console":
            shown = "\n".join(line for line in lines if not line.startswith("$ "))
            printed = read(scratch / f"{number}.txt")
            loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            is_same = doctest.OutputChecker().check_output(shown, printed, loosely)
            assert is_same, f"line {number} printed:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, marks=pytest.mark.heavy if page.name in TRAIN_A_MODEL else pytest.mark.docs
        )
        for page in PAGES
        if program_of(read(page))
    ],
    ids=name_of,
)
def test_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_the_marks_choose_the_blocks():
    page = f"```python\na\n```\n{NOT_RUN}\n```python\nb\n```\n```sh\nc\n```\n ```python\n d\n ```\n"
    assert program_of(page).split("\n") == ["", "a", *[""] * 9, "d"]


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "console\n$ echo 1\n2"])
def test_a_wrong_shell_block_is_noticed(block, tmp_path):
    (page := tmp_path / "page.md").write_text(f"{RUN}\n```{block}\n```\n")
    with pytest.raises(AssertionError, match=r"line 2 (failed|printed)"):
        run_page(page, tmp_path)


@pytest.mark.parametrize("page", [README, DOCS / "first-steps.md"], ids=name_of)
def test_a_newcomers_commands_are_all_run(page):
    for _, language, lines, is_run in blocks_of(read(page)):
        assert is_run or not any(calls_in(script_of(language, lines)))


def calls_in(script):
    """The arguments of each `lexel` command in a shell script."""
    for line in script.split("\n"):
        if re.search(r"(^|[|;&] *)(\w+=\S* +)*lexel ", line):
            words = shlex.shlex(line, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            for call in re.split(r"\0[|;&<>]+\0", "\0".join(words)):
                program, *arguments = re.sub(r"^(\w+=[^\0]*\0)*", "", call).split("\0")
                if program == "lexel":
                    yield arguments


@cache
def command_named(name):
    app, module = typer.Typer(add_completion=False), import_module(f"lexel.cli.{name}")
    app.command(context_settings=getattr(module, "CONTEXT_SETTINGS", {}))(module.command)
    return typer.main.get_command(app)


def fault_of(arguments, is_whole):
    """What is wrong with a call, which is not run. One in a sentence need not be whole."""
    name, *rest = arguments
    if name in ("COMMAND", "--help", "--version"):
        return None
    if name not in _COMMANDS:
        return f"no command {name}"
    command = command_named(name)
    known = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
    known |= {"--help", "--on"} if name == "compare" else {"--help"}  # it finds --on by itself
    for word in rest:
        if (flag := re.match(r"--?[a-z][-a-z]*", word)) and flag[0] not in known:
            return f"{name} has no {flag[0]}"
    if is_whole and "--help" not in rest:
        try:
            command.make_context(name, rest)
        except typer.TyperException as error:
            return f"{name}: {error.format_message()}"
    return None


def wrong_commands(markdown):
    faults = []
    for _, language, lines, _ in blocks_of(markdown):
        if language in ("sh", "console"):
            faults += [fault_of(call, True) for call in calls_in(script_of(language, lines))]
    for code in re.findall(r"`(lexel\s[^`]+)`", FENCE.sub("", markdown)):
        faults += [fault_of(call, False) for call in calls_in(" ".join(code.split()))]
    return list(filter(None, faults))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_and_flags_exist(page):
    assert wrong_commands(read(page)) == []


def test_wrong_commands_are_noticed():
    page = "`lexel split` `lexel cut` `lexel count\n--fast`\n```sh\nA=1 lexel split a > b # c\n"
    page += "cat a | lexel encode \\\n  --ids\n```\n```console\n$ lexel gate\nlexel says\n```\n"
    assert wrong_commands(page) == [
        "split: Missing option '--max-tokens'.",
        "encode has no --ids",
        "no command cut",
        "count has no --fast",
    ]


def test_the_reference_has_every_public_module():
    pages = "".join(map(read, (DOCS / "reference").glob("*.md")))
    modules = re.findall(r"(?m)^::: (\S+)\n(?! )", pages)  # no options, so all of its `__all__`
    assert sorted(modules) == sorted(f"lexel{package}" for package in PACKAGES)


@pytest.mark.docs
def test_the_built_reference_describes_every_public_name():
    html = "".join(map(read, (SITE / "reference").glob("*.html")))
    entries = dict(re.findall(r'(?s)<h\d id="(lexel[\w.]*)"(.*?)(?=<h\d |</article>)', html))
    names = [name for name in read(STORED).split("\n") if re.fullmatch(r"lexel[\w.]+", name)]
    assert [name for name in names if name not in entries and "__init__" not in name] == []
    needs_words = re.compile(
        r'class="doc doc-object (?:doc-class|doc-function)">\s*<h\d id="(.+?)"'
    )
    described = [name for name in needs_words.findall(html) if not name.endswith("__")]
    assert described and [name for name in described if "<p>" not in entries[name]] == []


@pytest.mark.docs
def test_the_readmes_links_resolve():
    """MkDocs checks the links of all other pages."""
    for link in re.findall(r"\]\(([^)]+)\)", read(README)):
        name, _, anchor = link.partition("#")
        assert (ROOT / name).is_file(), link
        if anchor:
            built = SITE / (ROOT / name).relative_to(DOCS).with_suffix(".html")
            assert f' id="{anchor}"' in read(built), link


def test_the_readme_lists_every_page():
    pages = [name_of(page) for page in DOCS.glob("*.md") if page.name != "index.md"]
    assert [page for page in pages if f"]({page}) |" not in read(README)] == []
