"""Decoding ids as a model produces them."""

import codecs
from collections.abc import Sequence

from lexel._kernel import Kernel


class DecodeStream:
    """Gives each character as soon as its last byte arrives, and never half of one."""

    def __init__(self, _kernel: Kernel, _prompt_ids: Sequence[int], _skip_special: bool) -> None:
        self._kernel, self._skip_special = _kernel, _skip_special
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._at_start = True
        self._read(_prompt_ids)

    def step(self, id: int) -> str:
        """The text that `id` completes, which may be none."""
        return self._read((id,))

    def finish(self) -> str:
        """U+FFFD if the ids stopped inside a character, and else nothing."""
        return self._characters.decode(b"", final=True)

    def _read(self, ids: Sequence[int]) -> str:
        data = self._kernel.decode(ids, self._skip_special, self._at_start, False)
        # A lone first space gives no bytes, and yet the text has started.
        if self._at_start and self._kernel.decode(ids, self._skip_special, False, False):
            self._at_start = False
        return self._characters.decode(data)
