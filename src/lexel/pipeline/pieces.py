"""From a text to its pieces: added tokens, then normalizers, then pre-tokenizers."""

from collections.abc import Iterable, Iterator

from lexel.definition import AddedToken, ByteLevel, Metaspace, Rules
from lexel.models.spelling import as_bytes, unspell
from lexel.pipeline.added_tokens import AddedMatcher, by_phase
from lexel.pipeline.alignment import Aligned, as_characters, part
from lexel.pipeline.normalizers import normalize
from lexel.pipeline.pre_tokenizers import spelled, steps_of


class Pipeline:
    """A tokenizer's `Rules`, ready to run. With `plain`, markers are not looked for."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._matchers = {
            plain: [AddedMatcher(tokens) for tokens in by_phase(rules, plain=plain)]
            for plain in (False, True)
        }
        steps = rules.pre_tokenizers
        self._steps = steps_of(steps)
        self._needs_origins = any(type(s) is Metaspace and s.prepend == "first" for s in steps)
        self._spells_last = rules.byte_level and isinstance(steps[-1], ByteLevel)
        self._spells_early = rules.byte_level and not self._spells_last

    def pieces(
        self, text: str | bytes, *, plain: bool = False, at_start: bool = True
    ) -> Iterator[int | bytes]:
        """Each added token's id, and between them the bytes of each piece.

        Text that is not `at_start` is taken to follow a marker.
        """
        characters, first = as_characters(text), 0 if at_start else 1
        origins = range(first, first + len(characters)) if self._needs_origins else ()
        for token, whole, where in self._segments((characters, origins), plain):
            if token:
                yield token.id
            else:
                yield from (self.bytes_of(piece) for piece, _ in self._split(part(whole, where)))

    def aligned_pieces(self, text: str, plain: bool) -> Iterator[tuple[AddedToken | None, Aligned]]:
        """Each added token with the text that it takes, and between them each piece with None."""
        for token, whole, where in self._segments((text, range(len(text))), plain):
            segment = part(whole, where)
            for piece in [segment] if token else self._split(segment):
                yield token, piece

    def bytes_of(self, piece: str) -> bytes:
        """An aligned piece as the kernel takes it."""
        return (unspell(piece) or b"") if self._spells_early else as_bytes(piece)

    def word_of(self, piece: Aligned) -> Aligned:
        """An aligned piece as the model spells it."""
        return spelled(piece) if self._spells_last else piece

    def _segments(
        self, text: Aligned, plain: bool
    ) -> Iterator[tuple[AddedToken | None, Aligned, slice]]:
        """The added tokens and the normalized text between them, each as a slice of some text."""
        raw, normalized = self._matchers[plain]
        for token, where in raw.cut(text[0]):
            if token:
                yield token, text, where
            else:
                rest = normalize(self.rules.normalizers, part(text, where))
                yield from ((token, rest, where) for token, where in normalized.cut(rest[0]))

    def _split(self, segment: Aligned) -> Iterable[Aligned]:
        pieces: Iterable[Aligned] = [segment]
        for step in self._steps:
            pieces = step(pieces)
        return pieces
