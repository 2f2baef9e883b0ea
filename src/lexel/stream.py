"""Decoding ids as a model produces them."""

import codecs
from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from lexel.runtime import Runtime

_CONTEXT = 8  # ids; a decoder's steps are taken to look no further back


class DecodeStream:
    """Gives each character as soon as its last byte arrives, and never half of one."""

    def __init__(self, _runtime: Runtime, _prompt_ids: Sequence[int], _skip_special: bool) -> None:
        self._runtime, self._skip_special = _runtime, _skip_special
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._at_start = True
        self._context: list[int] = []
        self._read(_prompt_ids)

    def step(self, id: int) -> str:
        """The text that `id` completes, which may be none."""
        return self._read((id,))

    def finish(self) -> str:
        """U+FFFD if the ids stopped inside a character, and else nothing."""
        return self._characters.decode(b"", final=True)

    def _read(self, ids: Sequence[int]) -> str:
        kernel = self._runtime.kernel
        data = kernel.decode(ids, self._skip_special, self._at_start, False)
        if self._runtime.decoder is not kernel:
            data = self._in_context(ids)
        # A lone first space gives no bytes, and yet the text has started.
        elif self._at_start and kernel.decode(ids, self._skip_special, False, False):
            self._at_start = False
        return self._characters.decode(data)

    def _in_context(self, ids: Sequence[int]) -> bytes:
        """What `ids` add to the text of the last few, for a decoder that looks at neighbours."""
        skipped = self._runtime.rules.special_ids if self._skip_special else ()
        longer = self._context + [id for id in map(int, ids) if id not in skipped]
        before, after = (
            self._runtime.decoder.decode(row, False, True, False) for row in (self._context, longer)
        )
        self._context = longer[-_CONTEXT:]
        return after[sum(takewhile(bool, map(eq, before, after))) :]
