"""Decoding ids as a model produces them."""

import codecs
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq

from lexel.errors import InputError
from lexel.runtime import Runtime

_CONTEXT = 8  # ids; a decoder's steps are taken to look no further back


class StopFinder:
    """Passes text through, holding back what may turn out to begin a stop string."""

    def __init__(self, stops: str | Iterable[str]) -> None:
        self._stops = [stops] if isinstance(stops, str) else list(stops)
        if not all(isinstance(stop, str) for stop in self._stops):
            raise TypeError("stop is a str, or a list of them")
        if not all(self._stops):
            raise InputError("a stop string cannot be empty")
        self._longest = max(map(len, self._stops), default=0)
        self._held = ""
        self.found = False

    def feed(self, text: str) -> str:
        if self.found or not self._stops:
            return "" if self.found else text
        text = self._held + text
        # The string that ends first wins, so the result does not depend on how the text was cut.
        if hits := [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]:
            self._held, self.found = "", True
            return text[: min(hits)[1]]
        self._held = text[-self._longest :]
        while self._held and not any(stop.startswith(self._held) for stop in self._stops):
            self._held = self._held[1:]
        return text.removesuffix(self._held)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held


class DecodeStream:
    """Gives each character as soon as its last byte arrives, and never half of one."""

    def __init__(
        self,
        _runtime: Runtime,
        _prompt_ids: Sequence[int],
        _skip_special: bool,
        _stop: str | Iterable[str] | None = (),
    ) -> None:
        self._stops = StopFinder(() if _stop is None else _stop)
        self._runtime, self._skip_special = _runtime, _skip_special
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._at_start = True
        self._context: list[int] = []
        self._read(_prompt_ids)

    @property
    def stopped(self) -> bool:
        """Whether a stop string has come. Neither it nor what follows is given."""
        return self._stops.found

    def step(self, id: int) -> str:
        """The text that `id` completes, which may be none."""
        return self._stops.feed(self._read((id,)))

    def finish(self) -> str:
        """What was held back for a stop string, and U+FFFD if the ids ended inside a character."""
        return self._stops.feed(self._characters.decode(b"", final=True)) + self._stops.finish()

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
