"""The general path, for a pattern that no automaton can run: Python finds the pieces."""

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from lexel._kernel import Kernel
from lexel._support import arguments
from lexel._support.regex import has_oniguruma, lack_of_oniguruma
from lexel.definition import Definition
from lexel.errors import FormatError
from lexel.pipeline.offsets import Tokens, encode_with_offsets, with_special_tokens
from lexel.pipeline.pieces import Pipeline

_PIECES_AT_ONCE = 4096


@dataclass(frozen=True)
class GeneralEncoder:
    """Stands in for a `Kernel` that cannot split its text. It uses one thread."""

    kernel: Kernel
    pipeline: Pipeline
    read_definition: Callable[[], Definition]  # which is slow the first time

    def __post_init__(self) -> None:
        if not has_oniguruma():  # Python's `re` has no bound on its time
            raise lack_of_oniguruma("this tokenizer has a pattern that no automaton can run")
        rules = self.pipeline.rules
        named = [*rules.post_processor.ids, *(token.id for token in rules.added)]
        if any(id >= self.kernel.vocab_size for id in named):
            raise FormatError("the tokenizer is damaged: its rules name an id that it lacks")

    def encode(
        self,
        text: str | bytes,
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        at_start: bool,
    ) -> list[int]:
        arguments.one_text(text)
        post_processor = self.pipeline.rules.post_processor
        ids = list(post_processor.prefix) if add_special_tokens else []
        pieces = self.pipeline.pieces(text, plain=plain, at_start=at_start)
        while (wanted := min(max_tokens - len(ids), _PIECES_AT_ONCE)) > 0:
            if not (run := list(islice(pieces, wanted))):
                break
            ids += self.kernel.encode_pieces(run, plain)
        ids += post_processor.suffix if add_special_tokens else ()
        del ids[max_tokens:]
        return ids

    def encode_batch(
        self,
        texts: tuple[str | bytes, ...],
        columns: list["arguments.Column"],
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        threads: int,
        id_bytes: int,
    ) -> tuple["array[int]", "array[int]"]:
        ids, offsets = array("H" if id_bytes == 2 else "I"), array("q", [0])
        for text in chain(texts, *map(_rows, columns)):
            row = self.encode(text, add_special_tokens, plain, max_tokens, threads, True)
            offsets.append(offsets[-1] + len(row))
            ids.extend(row if id_bytes else ())
        return ids, offsets

    def encode_with_offsets(
        self,
        text: str | bytes,
        add_special_tokens: bool,
        plain: bool,
        max_tokens: int,
        with_words: bool,
    ) -> Tokens:
        arguments.one_text(text)

        def encode(piece: bytes) -> list[int]:
            return self.kernel.encode_pieces([piece], False)

        try:
            tokens = encode_with_offsets(self.read_definition(), self.pipeline, encode, text, plain)
        except (IndexError, KeyError):
            raise FormatError("the tokenizer is damaged: its tables contradict its rules") from None
        if add_special_tokens:
            tokens = with_special_tokens(self.pipeline.rules.post_processor, tokens)
        ids, spans, words = tokens
        return ids[:max_tokens], spans[:max_tokens], words[:max_tokens]


def _rows(column: "arguments.Column") -> Iterator[bytes]:
    offsets, data, is_large = column
    edges = memoryview(offsets).cast("B").cast("q" if is_large else "i")
    return (bytes(memoryview(data)[start:end]) for start, end in pairwise(edges))
