"""Making a reply spell the end of its prompt again, so that the model chooses how that is cut."""

from dataclasses import replace

from lexel.assistant.backends.backend import Logits
from lexel.assistant.generate.sampling import logprob_of
from lexel.assistant.outputs import Logprob
from lexel.tokenizer import Tokenizer


def healed(tokenizer: Tokenizer, ids: list[int], text: str) -> tuple[list[int], str]:
    """The `ids` of `text` without those that a continuation could change, and the text of those."""
    size = len(tokenizer.heal(text, plain=True).prefix)
    markers, end, rest = set(tokenizer.markers.values()), len(ids), b""
    # Take whole characters off the end, but never a marker or the only id.
    while end > 1 and ids[end - 1] not in markers and (len(rest) < size or _is_partial(rest)):
        end -= 1
        rest = (tokenizer.id_to_token(ids[end]) or b"") + rest
    return (ids, "") if _is_partial(rest) else (ids[:end], rest.decode(errors="replace"))


class Respelling:
    """Follows the first ids of a reply, until they have spelled `text`."""

    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        self._tokenizer = tokenizer
        self.rest = text.encode()

    def allowed(self) -> list[int]:
        """The prompt's text must not become a marker."""
        markers = set(self._tokenizer.markers.values())
        return [id for id in self._tokenizer.continuations(self.rest) if id not in markers]

    def is_new(self, id: int) -> bool:
        """A token that only spells the prompt again is not counted against the reply."""
        return not self.rest or len(self._tokenizer.id_to_token(id) or b"") > len(self.rest)

    def consume(self, id: int) -> None:
        if self.rest:
            self.rest = self.rest[len(self._tokenizer.id_to_token(id) or b"") :]

    def scored(self, id: int, logits: Logits, rivals: int) -> list[Logprob]:
        """The next id's entry, without the prompt's bytes; none if it has no others."""
        entry = logprob_of(id, logits, rivals, self._tokenizer)
        if not self.is_new(id):
            return []
        own, *top = (replace(e, token=e.token.removeprefix(self.rest)) for e in (entry, *entry.top))
        return [replace(own, top=tuple(top))]


def _is_partial(data: bytes) -> bool:
    """Whether `data` starts inside a character."""
    return b"\x80" <= data[:1] < b"\xc0"
