"""What a call to `AutoTokenizer` returns."""

from collections import UserDict
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from lexel._support.extras import require
from lexel.compat.input_rows import Row
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer


class CharSpan(NamedTuple):
    start: int
    end: int


class TokenSpan(NamedTuple):
    start: int
    end: int


class Origin(NamedTuple):
    """How to find, if anyone asks, which text each token came from."""

    rows: Callable[[], list[Row]]
    tokenizer: Tokenizer


class BatchEncoding(UserDict[str, Any]):
    """Columns by name, as items or attributes, and the ways from a token back to its text.

    The lookups take a token, word or character index, after a row index if there is a batch.
    """

    def __init__(self, data: dict[str, Any] | None = None, origin: Origin | None = None) -> None:
        self.data = {} if data is None else dict(data)
        self._origin = origin
        self._rows: list[Row] | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dict__.get("data", ()):
            raise AttributeError(f"the encoding has no column or method {name!r}")
        return self.data[name]

    def __getitem__(self, key: str | int) -> Any:
        return self._row(key) if isinstance(key, int) else self.data[key]

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled batch would otherwise carry the whole vocabulary.
        return type(self), (self.data,)

    @property
    def is_fast(self) -> bool:
        """Whether the lookups work, which they do on what a tokenizer gave."""
        return self._origin is not None

    def to(self, device: Any, *, non_blocking: bool = False) -> Self:
        """Move the tensors to `device`, in place."""
        for name, column in self.data.items():
            if hasattr(column, "to"):
                self.data[name] = column.to(device=device, non_blocking=non_blocking)
        return self

    def convert_to_tensors(
        self, tensor_type: str | None = None, prepend_batch_axis: bool = False
    ) -> Self:
        """Turn the columns into torch tensors ("pt") or NumPy arrays ("np"), in place."""
        if tensor_type is None:
            return self
        if tensor_type not in ("pt", "np"):
            raise InputError(f'return_tensors must be "pt", "np" or None, not {tensor_type!r}')
        convert = _tensor if tensor_type == "pt" else _array
        for name, column in self.data.items():
            try:
                self.data[name] = convert([column] if prepend_batch_axis else column)
            except (ValueError, TypeError, RuntimeError) as error:
                raise InputError(
                    f"{name!r} does not make a tensor; if its rows differ in length, "
                    "pass padding=True and truncation=True"
                ) from error
        return self

    def tokens(self, batch_index: int = 0) -> list[str]:
        """A row's tokens, as `tokenizer.json` spells them."""
        return self._row(batch_index).tokens(self._known_origin().tokenizer)

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        """The number of each token's word, or None for a token put around the text."""
        return self._row(batch_index).word_ids

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """Which text of a pair each token is from, or None for a token put around them."""
        return self._row(batch_index).sequence_ids

    def token_to_sequence(self, first: int, token_index: int | None = None) -> int | None:
        """Which text of a pair a token is from."""
        row, token = self._place(first, token_index)
        return row.sequence_ids[token]

    def token_to_word(self, first: int, token_index: int | None = None) -> int | None:
        """The number of a token's word."""
        row, token = self._place(first, token_index)
        return row.word_ids[token]

    def token_to_chars(self, first: int, token_index: int | None = None) -> CharSpan | None:
        """The span of a token's characters."""
        row, token = self._place(first, token_index)
        return None if row.sequence_ids[token] is None else CharSpan(*row.offsets[token])

    def word_to_tokens(
        self, first: int, word_index: int | None = None, sequence_index: int = 0
    ) -> TokenSpan | None:
        """The span of a word's tokens."""
        row, word = self._place(first, word_index)
        places = enumerate(zip(row.sequence_ids, row.word_ids, strict=True))
        tokens = [token for token, place in places if place == (sequence_index, word)]
        return TokenSpan(tokens[0], tokens[-1] + 1) if tokens else None

    def word_to_chars(
        self, first: int, word_index: int | None = None, sequence_index: int = 0
    ) -> CharSpan | None:
        """The span of a word's characters."""
        offsets = self._place(first, word_index)[0].offsets
        tokens = self.word_to_tokens(first, word_index, sequence_index)
        return tokens and CharSpan(offsets[tokens.start][0], offsets[tokens.end - 1][1])

    def char_to_token(
        self, first: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        """The index of the first token that covers a character."""
        row, at = self._place(first, char_index)
        for token, (sequence, span) in enumerate(zip(row.sequence_ids, row.offsets, strict=True)):
            if sequence == sequence_index and span[0] <= at < span[1]:
                return token
        return None

    def char_to_word(
        self, first: int, char_index: int | None = None, sequence_index: int = 0
    ) -> int | None:
        """The number of the word that a character is in."""
        token = self.char_to_token(first, char_index, sequence_index)
        return None if token is None else self._place(first, char_index)[0].word_ids[token]

    def _place(self, first: int, second: int | None) -> tuple[Row, int]:
        return (self._row(0), first) if second is None else (self._row(first), second)

    def _row(self, index: int) -> Row:
        if self._rows is None:
            self._rows = self._known_origin().rows()
        return self._rows[index]

    def _known_origin(self) -> Origin:
        if self._origin is None:
            raise InputError("this encoding was made by pad() or unpickled, so it has no text")
        return self._origin


def _array(column: Any) -> Any:
    import numpy

    has_rows = isinstance(column, list) and column and isinstance(column[0], list)
    if has_rows and len(set(map(len, column))) > 1:
        return numpy.array([_array(row) for row in column], dtype=object)
    array = numpy.asarray(column)
    return array if array.size else array.astype(numpy.int64)


def _tensor(column: Any) -> Any:
    require("torch", "torch")
    import torch

    if torch.is_tensor(column):
        return column
    # NumPy reads nested lists several times faster than torch does.
    tensor = torch.from_numpy(_array(column))
    first = column[0] if isinstance(column, list) and column else column
    of_python_floats = tensor.is_floating_point() and not hasattr(first, "dtype")
    return tensor.to(torch.get_default_dtype()) if of_python_floats else tensor
