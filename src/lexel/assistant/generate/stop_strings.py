"""Ending streamed text at the first of some strings."""

from collections.abc import Sequence


class StopFinder:
    """Passes text through, holding back what may turn out to begin a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        self.found = False

    def feed(self, text: str) -> str:
        if self.found:
            return ""
        text = self.held + text
        # The string that ends first wins, so the result does not depend on how the text was cut.
        if hits := [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.held, self.found = "", True
            return text[: min(hits)[1]]
        earliest = max(0, len(text) - max(map(len, self._stops), default=0))
        safe = next(
            (
                at
                for at in range(earliest, len(text))
                if any(stop.startswith(text[at:]) for stop in self._stops)
            ),
            len(text),
        )
        self.held = text[safe:]
        return text[:safe]
