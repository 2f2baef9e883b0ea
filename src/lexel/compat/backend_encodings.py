"""What Lexel's back end gives in place of the `Encoding`s of `tokenizers`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from lexel.compat.input_rows import Padding, Request, Row, Truncation, rows_of, without_specials
from lexel.definition import PostProcessor
from lexel.tokenizer import Tokenizer

_OF_ROWS = {"ids", "type_ids", "attention_mask", "special_tokens_mask", "sequence_ids", "word_ids"}


@dataclass(frozen=True)
class Compiled:
    """What Lexel makes of a `tokenizers.Tokenizer` in one state."""

    tokenizer: Tokenizer
    post_processor: PostProcessor  # translation models change it for each call, so it stands apart
    is_roberta: bool  # the one post-processor that also sets the type ids of what overflows

    def request(
        self,
        add_special_tokens: bool,
        cut: Truncation | None = None,
        fill: Padding | None = None,
        split_special_tokens: bool = False,
    ) -> Request:
        tokenizer = without_specials(self.tokenizer) if split_special_tokens else self.tokenizer
        around = self.post_processor
        return Request(tokenizer, around, add_special_tokens, cut, fill, False, False, [], None)


class Encoding:
    """Gives its columns when asked. For anything else, it becomes a real `Encoding`."""

    def __init__(self, row: Row, compiled: Compiled, request: Request, item: Any) -> None:
        self._row, self._compiled, self._request = row, compiled, request
        self._item = item  # None for a row that has itself overflowed
        self._real: Any = None

    def __len__(self) -> int:
        return len(self._row if self._real is None else self._real)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._real is None:
            if name in _OF_ROWS:
                return getattr(self._row, name)
            if name == "offsets":
                return self._row.offsets.copy()
            if name == "tokens":
                return self._row.tokens(self._compiled.tokenizer)
            if name == "overflowing":
                return self._overflowing()
            if name == "n_sequences":
                return sum(part.text is not None for part in self._row.parts)
        return getattr(self.real(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.real()), (), self.real().__getstate__()

    def __repr__(self) -> str:
        return f"Encoding(num_tokens={len(self)})"

    def real(self) -> Any:
        import tokenizers

        if self._real is None:
            real = tokenizers.Encoding()
            real.__setstate__(msgspec.json.encode(self._state()))
            self._real = real
        return self._real

    def _overflowing(self) -> list["Encoding"]:
        request, padding = self._request, self._request.padding
        parts = self._row.parts
        if self._item is None or all(len(p.ids) == len(p.text.ids) for p in parts if p.text):
            return []
        if padding and padding.length is None:  # the width is that of the whole batch
            padding = padding._replace(length=len(self._row))
        rows = rows_of(request._replace(overflow=True, padding=padding), [self._item])
        if not (self._compiled.is_roberta and request.add_special_tokens):
            kept = {(None, range(0)), *((part.sequence, part.window) for part in parts)}
            rows = [_with_own_type_ids(row, kept) for row in rows]
        return [Encoding(row, self._compiled, request, None) for row in rows[1:]]

    def _state(self) -> dict[str, Any]:
        ranges, at = {}, 0
        for part in self._row.parts:
            if part.text:
                ranges[part.sequence] = {"start": at, "end": at + len(part.ids)}
            at += len(part.ids)
        names = ("ids", "type_ids", "tokens", "offsets", "special_tokens_mask", "attention_mask")
        return {name: getattr(self, name) for name in names} | {
            "words": self.word_ids,
            "overflowing": [one._state() for one in self._overflowing()],  # noqa: SLF001
            "sequence_ranges": ranges,
        }


def _with_own_type_ids(row: Row, kept: set[tuple[int | None, range]]) -> Row:
    """The reference gives the template's type ids only to the windows that truncation has kept."""
    parts = [
        part if (part.sequence, part.window) in kept else part._replace(type_id=part.sequence or 0)
        for part in row.parts
    ]
    return Row(parts, row.sample)


def encodings_of(compiled: Compiled, request: Request, items: Sequence[Any]) -> list[Encoding]:
    rows = rows_of(request, items)
    return [Encoding(row, compiled, request, items[row.sample]) for row in rows]


class LateEncodings(Sequence[Encoding]):
    """The encodings of a batch, made on first use: most callers read only the columns."""

    def __init__(self, compiled: Compiled, request: Request, items: Sequence[Any]) -> None:
        self._arguments = compiled, request, items

    def __len__(self) -> int:
        return len(self._arguments[-1])

    def __getitem__(self, index: Any) -> Any:
        return self._made[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._made,)

    @cached_property
    def _made(self) -> list[Encoding]:
        return encodings_of(*self._arguments)
