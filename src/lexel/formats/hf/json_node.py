"""JSON values that know their place, so that a wrong shape is an error that names it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from lexel._support.files import parse_json, read_text
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError, UnsupportedError

MAX_JSON_VALUES = 8_000_000
MAX_NESTING = 32

T = TypeVar("T")
Json = dict[str, Any]
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "an integer"}


@dataclass(frozen=True)
class Node:
    value: Any  # None where the file has null or nothing
    file: Path
    place: str = ""
    depth: int = 0

    def __getitem__(self, key: str) -> "Node":
        name = key if key.isidentifier() and len(key) < 60 else shown(key)
        return self._child(self.get(dict, {}).get(key), f"{self.place}.{name}".lstrip("."))

    def items(self, default: list[Any] | None = None) -> Iterator["Node"]:
        values = enumerate(self.get(list, default))
        return (self._child(value, f"{self.place}[{n}]") for n, value in values)

    def names(self) -> Collection[str]:
        """The keys of an object; none if it is absent."""
        keys = self.get(dict, {}).keys()
        self.utf8("".join(keys))
        return keys

    def get(self, kind: type[T], default: T | None = None) -> T:
        """The value, which must be of `kind`; it may be absent if there is a default."""
        value = default if self.value is None else self.value
        if type(value) is not kind:
            raise self.error("is missing" if value is None else f"should be {_KINDS[kind]}")
        if isinstance(value, str):
            self.utf8(value)
        return value

    def choice(self, choices: Collection[T], default: str | None = None) -> T:
        text = self.get(str, default)
        for choice in choices:
            if choice == text:
                return choice
        raise self.unsupported(shown(text))

    def character(self) -> str:
        if len(text := self.get(str)) != 1:
            raise self.error("should be one character")
        return text

    def id(self) -> int:
        if not 0 <= self.get(int) < MAX_VOCAB_SIZE:
            raise self.error(f"should be an id from 0 to {MAX_VOCAB_SIZE - 1:,}")
        return self.get(int)

    def utf8(self, text: str) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError:
            raise self.error("holds half of a surrogate pair") from None

    def checked(self) -> Any:
        """The value, of any shape, once it is known that it can be written again."""
        if isinstance(self.value, dict):
            return {key: self[key].checked() for key in self.names()}
        if isinstance(self.value, list):
            return [item.checked() for item in self.items()]
        return self.get(str) if isinstance(self.value, str) else self.value

    def error(self, problem: str) -> FormatError:
        return FormatError(f"{self.file}: {self.place or 'the content'} {problem}")

    def unsupported(self, part: str) -> UnsupportedError:
        return UnsupportedError(f"{self.file}: {self.place}: {part} is not supported")

    def _child(self, value: Any, place: str) -> "Node":
        if self.depth >= MAX_NESTING:
            raise FormatError(f"{self.file}: nested deeper than the limit of {MAX_NESTING} levels")
        return Node(value, self.file, place, self.depth + 1)


def read_node(path: Path, limit: int, parse_float: Callable[[str], float] | None = None) -> Node:
    """The object that a JSON file of at most `limit` bytes holds."""
    return parse_node(read_text(path, limit), path, parse_float)


def parse_node(text: str, path: Path, parse_float: Callable[[str], float] | None = None) -> Node:
    # Once parsed, "[],[],…" takes twenty times the room of its text.
    if len(text) > MAX_JSON_VALUES and sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise FormatError(f"{path}: over the limit of {MAX_JSON_VALUES:,} JSON values")
    node = Node(parse_json(text, path, parse_float), path)
    node.get(dict)
    return node


def shown(value: object) -> str:
    """A value from a file, short and safe to print."""
    text = repr(value)
    return text if len(text) <= 60 else text[:59] + "…"
