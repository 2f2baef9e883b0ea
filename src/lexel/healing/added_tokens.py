"""Which added tokens stay as they are when the text goes on."""

from collections.abc import Mapping

from lexel.definition import AddedToken
from lexel.healing.prefixes import Prefixes
from lexel.pipeline import unicode
from lexel.pipeline.added_tokens import AddedMatcher
from lexel.pipeline.alignment import Aligned, part

Closed = list[int | Aligned]  # added tokens' ids, and the texts or pieces between them


class AddedTokens:
    def __init__(self, tokens: Mapping[str, AddedToken]) -> None:
        self._matcher, self._prefixes = AddedMatcher(tokens), Prefixes(tokens)
        # A token that is still to come may take the whitespace before it.
        strips = any(token.lstrip for token in tokens.values())
        self._stripped = unicode.characters("whitespace") if strips else ""

    def cut(self, aligned: Aligned) -> Closed:
        found = self._matcher.cut(aligned[0])
        return [token.id if token else part(aligned, where) for token, where in found]

    def settled(self, aligned: Aligned) -> tuple[Closed, Aligned]:
        """What is closed, and what the text after that is sure to start with."""
        text = aligned[0]
        stop = min(self._prefixes.unfinished(text), default=len(text))
        stop = len(text[:stop].rstrip(self._stripped))
        closed: Closed = []
        start = 0
        for token, where in self._matcher.cut(text):
            if not token:
                continue
            # The whitespace that a token takes after it does not change its id.
            strips = token.rstrip and not token.content[-1].isspace()
            end = len(text[: where.stop].rstrip(self._stripped)) if strips else where.stop
            if end > stop or (token.single_word and where.stop == len(text)):
                stop = min(stop, where.start)
                break
            closed += [part(aligned, slice(start, where.start))] * (start < where.start)
            closed.append(token.id)
            start = where.stop
        return closed, part(aligned, slice(start, stop))
