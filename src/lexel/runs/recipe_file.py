"""What the recipes for training and adapting share: TOML, checked against a `Section`'s types."""

import glob
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from lexel._support.files import read_text
from lexel._support.validation import validated
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError, located

MAX_RECIPE_BYTES = 1 << 20

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_VOCAB_SIZE)]
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a recipe."""


class Files(tuple[str, ...]):
    """Files, folders, globs or URLs: one or a list. A relative one is beside the recipe."""


Top = TypeVar("Top", bound=Section)


@contextmanager
def open_recipe(
    path: Path,
    version: int,
    kind: type[Top],
    folder: Path,
    upgrade: Callable[[dict[str, Any], int], None] = lambda document, version: None,
) -> Iterator[Top]:
    """The recipe at `path`, whose files are in `folder`. An error in the block names `path`.

    `upgrade` brings the document of an earlier version to `version`. One that states none is of 1.
    """
    text = read_text(path, MAX_RECIPE_BYTES)

    def read_files(_: type, value: Any) -> Files:
        names = listed("", value, r"[^\0]+", "a file, folder, glob or URL")
        return Files(_beside(folder, name) for name in names)

    try:
        document = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormatError(f"not valid TOML ({error})", place=str(path)) from None
    try:
        if (stated := document.pop("version", 1)) not in range(1, version + 1):
            known = " and ".join(str(number + 1) for number in range(version))
            raise FormatError(f"this Lexel reads recipes of version {known}", place="version")
        if stated < version:
            upgrade(document, stated)
        yield validated(document, kind, read_custom=read_files)
    except FormatError as error:
        # msgspec counts a list of tables from 0, but people count them from 1.
        error.place = re.sub(r"(?<=\[)\d+", lambda index: str(int(index[0]) + 1), error.place)
        raise located(error, path) from None


def listed(key: str, value: object, form: str, wanted: str) -> tuple[str, ...]:
    """One text or a list of different ones, each of which matches the regex `form`."""
    texts: dict[str, None] = {}
    for text in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(text, str) or not re.fullmatch(form, text):
            raise FormatError(f"{text!r:.80} is not {wanted}", place=key)
        if text in texts:
            raise FormatError(f"{text!r:.80} is there twice", place=key)
        texts[text] = None
    return tuple(texts)


def one_of(key: str, text: str, choices: Sequence[str]) -> str:
    """The choice that `text` names, in any letter case."""
    for choice in choices:
        if choice.lower() == text.lower():
            return choice
    raise FormatError(f"must be one of {', '.join(choices)}", place=key)


def _beside(folder: Path, name: str) -> str:
    if "://" in name:
        return name
    path = folder / os.path.expanduser(name)
    is_glob = not os.path.lexists(path)  # if so, a [ or * in the folder's name must be escaped
    return str(Path(glob.escape(str(folder)), os.path.expanduser(name)) if is_glob else path)
