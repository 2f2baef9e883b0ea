"""Reading a recipe's TOML, for training or adapting. A mistake is named by its key."""

import glob
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from lexel._support.files import read_text
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError

MAX_RECIPE_BYTES = 1 << 20


def read_table(path: Path, version: int, keys: tuple[str, ...]) -> "Table":
    text = read_text(path, MAX_RECIPE_BYTES)
    try:
        document = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormatError(f"{path}: not valid TOML ({error})") from None
    top = Table(document, f"{path}: ", ("version", *keys))
    if top.integer("version", version) != version:
        top.refuse("version", f"this Lexel reads recipes of version {version}")
    return top


def beside(folder: Path, name: str) -> str:
    if "://" in name:
        return name
    path = folder / os.path.expanduser(name)
    is_glob = not os.path.lexists(path)  # then the folder's own name must not be read as one
    return str(Path(glob.escape(str(folder)), os.path.expanduser(name)) if is_glob else path)


class Table:
    """A TOML table that knows where it stands."""

    def __init__(self, values: Mapping[str, Any], place: str, keys: tuple[str, ...]) -> None:
        self._values, self.place = values, place
        for key in values:
            if key not in keys:
                self.refuse(key[:60], f"no such key; the keys here are {', '.join(keys)}")

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise FormatError(f"{self.place}{key}: {problem}")

    def table(self, key: str, keys: tuple[str, ...]) -> "Table":
        if not isinstance(values := self._values.get(key, {}), dict):
            self.refuse(key, f"must be a table, written [{key}]")
        return Table(values, f"{self.place}{key}.", keys)

    def tables(self, key: str, keys: tuple[str, ...]) -> list["Table"]:
        values = self._values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(one, dict) for one in values):
            self.refuse(key, f"must be tables, each written [[{key}]]")
        return [Table(one, f"{self.place}{key}[{n}].", keys) for n, one in enumerate(values, 1)]

    def integer(self, key: str, default: int) -> int:
        value = self._values.get(key, default)
        if type(value) is not int or not 0 <= value <= MAX_VOCAB_SIZE:
            self.refuse(key, f"must be a whole number from 0 to {MAX_VOCAB_SIZE:,}")
        return value

    def number(self, key: str, default: float, least: float, most: float) -> float:
        value = self._values.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most:
            self.refuse(key, f"must be a number from {least} to {most}")
        return float(value)

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        if value == "" or not isinstance(value, str | None):
            self.refuse(key, "must be text in quotes")
        return value

    def texts(self, key: str, default: tuple[str, ...], form: str, wanted: str) -> tuple[str, ...]:
        values = self._values.get(key, default)
        values = values if isinstance(values, list | tuple) else [values]
        seen = set()
        for value in values:
            if not isinstance(value, str) or not re.fullmatch(form, value):
                self.refuse(key, f"{json.dumps(value, default=str)[:80]} is not {wanted}")
            if value in seen:
                self.refuse(key, f'"{value[:80]}" is there twice')
            seen.add(value)
        return tuple(values)
