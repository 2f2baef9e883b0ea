"""The text files in a folder, less those that git would ignore."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from lexel._support.files import explained, read_bytes
from lexel._support.text_decoding import first_non_text, is_utf8, without_bom

_HEAD_BYTES = 8000  # as in git
_CONTROLS = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")

_TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$")
_AS_IN_GIT = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX


class _Rule(NamedTuple):
    """One line of a `.gitignore`."""

    folder: Path
    matches: Callable[[str], bool]  # a path within `folder`
    only_folders: bool
    ignores: bool  # or else it takes an earlier rule back


Rules = list[_Rule]  # the first that matches decides


def files_in(folder: Path) -> Iterator[Path]:
    """In the order of their names. As in git, a link to a folder is not followed."""
    root = folder.resolve()
    yield from (folder / path.relative_to(root) for path in _walk(root, _rules_above(root)))


def is_binary(path: Path) -> bool:
    """Text in an old encoding, such as Latin-1, is not."""
    with explained(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not is_utf8(head):  # by its byte order mark
        return False
    return b"\0" in head or (first_non_text(head[:-3]) is not None and bool(_CONTROLS.search(head)))


def _walk(folder: Path, above: Rules) -> Iterator[Path]:
    rules = [*_rules_in(folder, ".gitignore"), *above]
    with explained(folder):
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        path, is_folder = folder / entry.name, entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or _is_ignored(path, is_folder, rules):
            continue
        if is_folder:
            yield from _walk(path, rules)
        elif os.path.isfile(path):
            yield path


def _rules_above(folder: Path) -> Rules:
    """Those of the repository that holds `folder`, unless they ignore what the user has named."""
    chain = [folder, *folder.parents]
    top = next((n for n, one in enumerate(chain) if (one / ".git").exists()), None)
    if top is None:
        return []
    rules = _rules_in(chain[top], ".git/info/exclude")
    for inner in reversed(chain[:top]):
        rules = [*_rules_in(inner.parent, ".gitignore"), *rules]
        if _is_ignored(inner, True, rules):
            return []
    return rules


def _rules_in(folder: Path, name: str) -> Rules:
    if not (folder / name).is_file():
        return []
    rules = []
    for data in reversed(without_bom(read_bytes(folder / name)).splitlines()):
        line = _TRAILING_SPACES.sub("", os.fsdecode(data))
        pattern = line.removeprefix("!").removesuffix("/")
        # To git, a pattern that ends in a lone backslash matches nothing.
        if pattern and not line.startswith("#") and not line.replace("\\\\", "").endswith("\\"):
            anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            matches = glob.compile(anchored, flags=_AS_IN_GIT).match
            rules.append(_Rule(folder, matches, line.endswith("/"), not line.startswith("!")))
    return rules


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for folder, some in groupby(rules, lambda rule: rule.folder):
        name = path.relative_to(folder).as_posix()
        for rule in some:
            if (is_folder or not rule.only_folders) and rule.matches(name):
                return rule.ignores
    return False
