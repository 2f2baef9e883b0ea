"""The path for any vocabulary: `reference.py` finds the pieces, and the kernel merges them."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from lexel import arguments, reference
from lexel._kernel import Kernel
from lexel.definition import Rules
from lexel.errors import FormatError

_PIECES_AT_ONCE = 4096


@dataclass(frozen=True)
class GeneralEncoder:
    """Stands in for a `Kernel` that has no scanner for its vocabulary. It uses one thread."""

    kernel: Kernel
    rules: Rules

    def __post_init__(self) -> None:
        frame, added = self.rules.frame, (token.id for token in self.rules.added)
        if any(id >= self.kernel.vocab_size for id in (*frame.prefix, *frame.suffix, *added)):
            raise FormatError("the tokenizer is damaged: its rules name an id that it lacks")

    def encode(
        self,
        text: str | bytes,
        framed: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        at_start: bool,
    ) -> list[int]:
        arguments.one_text(text)
        ids = list(self.rules.frame.prefix) if framed else []
        pieces = reference.pieces(self.rules, text, plain=plain, at_start=at_start)
        while (wanted := min(max_tokens - len(ids), _PIECES_AT_ONCE)) > 0:
            if not (run := list(islice(pieces, wanted))):
                break
            ids += self.kernel.encode_pieces(run, plain)
        ids += self.rules.frame.suffix if framed else ()
        del ids[max_tokens:]
        return ids

    def encode_batch(
        self,
        texts: tuple[str | bytes, ...],
        columns: list[tuple[Any, Any, bool]],
        framed: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        id_bytes: int,
    ) -> tuple["array[int]", "array[int]"]:
        ids, offsets = array("H" if id_bytes == 2 else "I"), array("q", [0])
        for text in _rows(texts, columns):
            row = self.encode(text, framed, plain, max_tokens, threads, True)
            offsets.append(offsets[-1] + len(row))
            ids.extend(row if id_bytes else ())
        return ids, offsets


def _rows(
    texts: tuple[str | bytes, ...], columns: list[tuple[Any, Any, bool]]
) -> Iterator[str | bytes]:
    yield from texts
    for offsets, data, is_large in columns:
        edges = memoryview(offsets).cast("B").cast("q" if is_large else "i")
        yield from (bytes(memoryview(data)[start:end]) for start, end in pairwise(edges))
