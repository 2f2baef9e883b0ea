"""A tokenizer's `response_template`: its own account, in transformers' format, of its replies."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec

from lexel.chat.messages import REASONING_KEYS, read_arguments
from lexel.chat.syntaxes.call_syntax import CallSink, CallSyntax
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading, Writer
from lexel.chat.syntaxes.delimiters import Delimiter, as_written, delimiter, regex_delimiter
from lexel.chat.syntaxes.literals import JSON, PYTHON, Notation, json_text
from lexel.chat.syntaxes.parameter_calls import typed, types_of
from lexel.errors import UnsupportedError

_PLACEHOLDER = re.compile(r"\{(\w+(?:\.\w+)*)\}")
_PYTHON_CALL = Notation("Python", "()", "=", PYTHON.quotes, bare_keys=True, inner=PYTHON)
_SPACE = Delimiter(" ", r"\s", r"\s", r"\Z")
_LOOKS_FAR_AHEAD = re.compile(r"\(\?[=!](?:\.|\[\\s\\S\])[*+]")
# The usual way to say that reasoning has an optional opening, and counts only if it is closed.
_IF_CLOSED_LATER = re.compile(r"(?:\\s\*)?(?:\(\?:(.*)\)\?)?(?:\\n\?)?\(\?=\[\\s\\S\]\*\?.*\)")
_CALLED = regex_delimiter(r"[\w.-]+")


class Options(msgspec.Struct):
    strip: bool = True
    unquoted_keys: bool = False
    string_delims: list[tuple[str, str]] = []
    tag_pattern: str = ""
    line_sep: str = "\n"
    kv_sep: str = ":"
    value_parser: dict[str, Any] | None = None
    value_parser_by: dict[str, Any] | None = None


class Field(msgspec.Struct, forbid_unknown_fields=True):
    open: str | list[str] = []
    open_pattern: str = ""
    close: str | list[str] = []
    close_pattern: str = ""
    content: Literal[
        "text", "int", "float", "bool", "json", "xml-inline", "kv-lines", "python-call-list"
    ] = "text"
    content_args: Options = msgspec.field(default_factory=Options)
    transform: Any = None
    transform_each: bool = False
    repeats: bool = False
    optional: bool = True
    join: str | None = None


class _Declared(msgspec.Struct):
    fields: dict[str, Field]
    version: Literal[1] = 1


@dataclass(frozen=True)
class Region:
    openings: tuple[Delimiter, ...] = ()
    closings: tuple[Delimiter, ...] = ()


@dataclass(frozen=True)
class ResponseTemplate:
    reasoning: Region = Region()
    text: Region = Region()
    calls: "DeclaredCalls | None" = None
    may_be_open: bool = False  # the reasoning counts even without its opening tag


def read_response_template(given: object) -> ResponseTemplate:
    if given is None:
        return ResponseTemplate()
    try:
        fields = msgspec.convert(given, _Declared).fields
        may_be_open = False
        for one in (fields[key] for key in REASONING_KEYS if key in fields):
            if found := _IF_CLOSED_LATER.fullmatch(one.open_pattern):
                one.open_pattern, may_be_open = found[1] or "", True
        regions = {name: _region(one) for name, one in fields.items()}
        reasoning = next((regions[key] for key in REASONING_KEYS if key in regions), Region())
        if reasoning.openings and not reasoning.closings:
            raise ValueError("its reasoning has no end")
        calls = None
        if declared := fields.get("tool_calls"):
            calls = DeclaredCalls(region=regions["tool_calls"], declared=declared)
            calls.check()
    except (ValueError, re.error, msgspec.ValidationError) as error:
        raise UnsupportedError(
            f"the tokenizer's response_template cannot be used: {error}"
        ) from None
    return ResponseTemplate(reasoning, regions.get("content", Region()), calls, may_be_open)


def _region(declared: Field) -> Region:
    def tags(texts: str | list[str], pattern: str) -> tuple[Delimiter, ...]:
        if _LOOKS_FAR_AHEAD.search(pattern):
            raise ValueError(f"{pattern} looks ahead without a limit, which a stream cannot do")
        listed = sorted([texts] if isinstance(texts, str) else texts, key=len, reverse=True)
        return (regex_delimiter(pattern),) if pattern else tuple(map(delimiter, listed))

    return Region(
        tags(declared.open, declared.open_pattern), tags(declared.close, declared.close_pattern)
    )


@dataclass(frozen=True)
class DeclaredCalls(CallSyntax):
    region: Region = Region()
    declared: Field = field(default_factory=Field)

    def check(self) -> None:
        options = self.declared.content_args
        if not self.region.openings:
            raise ValueError("its tool calls have no opening")
        if any(opening != closing for opening, closing in options.string_delims):
            raise ValueError("its string_delims differ at the two ends of a string")
        if (
            self.declared.content == "xml-inline"
            and "key" not in re.compile(options.tag_pattern).groupindex
        ):
            raise ValueError("its tag_pattern has no group named key")

    @cached_property
    def opening(self) -> str:
        return self.region.openings[0].frame

    @property
    def is_tagged(self) -> bool:
        return True

    @cached_property
    def openings(self) -> tuple[Delimiter, ...]:
        return self.region.openings

    @cached_property
    def tails(self) -> tuple[Delimiter, ...]:
        return self.region.closings

    def read(self, cursor: Cursor, sink: CallSink) -> Reading[None]:
        if not (head := (yield from cursor.take(*self.openings))):
            raise ValueError(f"{self.opening} is not followed by a call")
        yield from self.read_body(cursor, head, sink)
        sink.accept()

    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        kind = self.declared.content
        pieces: list[str] = []
        if kind in ("json", "python-call-list"):
            yield from (self._notation.value if kind == "json" else _python_calls)(
                cursor, pieces.append
            )
            while not (tail := (yield from cursor.peek(*self.tails))):
                if not (yield from cursor.take(_SPACE)):
                    break
        else:
            tail = yield from cursor.until(self.tails, pieces.append)
        if tail:
            cursor.skip(tail)
        elif self.tails or not (yield from cursor.is_at_end()):
            raise ValueError(f"{self.opening or 'the call'} is never closed")
        body = as_written("".join(pieces))
        scope = head.match.groupdict() | (tail.match.groupdict() if tail else {})
        if kind in ("json", "python-call-list"):
            content = json.loads(body)
        else:
            schemas = sink.parameters.get(scope.get("name", ""), {})
            content = dict(self._parameters(body, schemas))
        for call in self._transformed(content, scope):
            function = call.get("function", call) if isinstance(call, dict) else None
            if not isinstance(function, dict) or not isinstance(function.get("name"), str):
                raise ValueError("the call has no name")
            sink.begin(function["name"], str(call.get("id") or ""))
            sink.write(json_text(read_arguments(function.get("arguments", {}), "the call")))

    @cached_property
    def _notation(self) -> Notation:
        options = self.declared.content_args
        if not options.string_delims:
            return Notation(bare_keys=options.unquoted_keys)
        quotes = (*(quote for quote, _ in options.string_delims), *JSON.quotes)
        return Notation(quotes=quotes, bare_keys=options.unquoted_keys, after_string=(*",]}:",))

    def _parameters(self, body: str, schemas: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        options = self.declared.content_args
        if self.declared.content == "xml-inline":
            found = [one.groupdict() for one in re.finditer(options.tag_pattern, body, re.DOTALL)]
        else:
            lines = (line.partition(options.kv_sep) for line in body.split(options.line_sep))
            found = [{"key": k.strip(), "value": v.strip()} for k, sign, v in lines if sign]
        if not found and len(body.split()) > 1:
            raise ValueError("the call has no parameter that the response_template describes")
        choice = options.value_parser_by or {}
        for groups in found:
            parser = choice.get("parsers", {}).get(groups.get(choice.get("group", "")))
            types = set() if parser else types_of(schemas.get(groups["key"]))
            parser = parser or options.value_parser or {"args": {"strip": False}}
            text = groups.get("value") or ""
            text = text.strip() if parser.get("args", {}).get("strip", True) else text
            for opening, closing in parser.get("args", {}).get("string_delims", []):
                if len(text) > len(opening) and text.startswith(opening) and text.endswith(closing):
                    text, types = text[len(opening) : -len(closing)], {"string"}
                    break
            is_text = parser.get("name", "text") == "text"
            yield groups["key"], typed(text, types or ({"string"} if is_text else set()))

    def _transformed(self, content: Any, scope: dict[str, Any]) -> list[Any]:
        transform = self.declared.transform
        if self.declared.transform_each and isinstance(content, list):
            return [
                _filled(transform, scope | one) if isinstance(one, dict) else one for one in content
            ]
        calls = content if transform is None else _filled(transform, scope | {"content": content})
        return calls if isinstance(calls, list) else [calls]


def _python_calls(cursor: Cursor, write: Writer) -> Reading[None]:
    """`[f(a=1)]`, as a JSON list of names and arguments."""

    def call() -> Reading[None]:
        yield from cursor.spaces()
        if not (name := (yield from cursor.take(_CALLED))):
            raise ValueError("the call has no name")
        write(f'{{"name": {json_text(name.text)}, "arguments": ')
        yield from _PYTHON_CALL.object(cursor, write)
        write("}")

    yield from PYTHON.expect(cursor, "[")
    write("[")
    yield from PYTHON.items(cursor, "]", call, write)
    write("]")


def _filled(transform: Any, scope: Mapping[str, Any]) -> Any:
    """`transform`, with each "{a.b}" replaced by what that names in `scope`."""
    if isinstance(transform, dict):
        return {key: _filled(item, scope) for key, item in transform.items()}
    if isinstance(transform, list):
        return [_filled(item, scope) for item in transform]
    if not isinstance(transform, str) or not (path := _PLACEHOLDER.fullmatch(transform)):
        return transform
    value: Any = scope
    for key in path[1].split("."):
        if not isinstance(value, Mapping) or key not in value:
            raise ValueError(f"the call has no {key}")
        value = value[key]
    return value
