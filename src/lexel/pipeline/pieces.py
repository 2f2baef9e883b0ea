"""From a text to its pieces: added tokens, then normalizers, then pre-tokenizers."""

from collections.abc import Iterator

from lexel._support.regex import Budget
from lexel.definition import AddedToken, ByteLevel, Metaspace, Rules
from lexel.models.spelling import as_bytes, unspell
from lexel.pipeline.added_tokens import AddedMatcher, by_phase
from lexel.pipeline.alignment import Aligned, as_characters, part, spelled
from lexel.pipeline.normalizers import normalize, risky_replacements
from lexel.pipeline.pre_tokenizers import basic_steps, pre_tokenize


class Pipeline:
    """A tokenizer's `Rules`, ready to run. With `plain`, markers are not looked for."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._matchers = {
            plain: [AddedMatcher(tokens) for tokens in by_phase(rules, plain=plain)]
            for plain in (False, True)
        }
        self._risky = risky_replacements(rules)
        steps = rules.pre_tokenizers
        self._steps = list(basic_steps(steps))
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
        for token, (piece, _) in self._pieces((characters, origins), plain):
            yield token.id if token else self.bytes_of(piece)

    def aligned_pieces(self, text: str, plain: bool) -> Iterator[tuple[AddedToken | None, Aligned]]:
        """Each added token with the text that it takes, and between them each piece with None."""
        return self._pieces((text, range(len(text))), plain)

    def bytes_of(self, piece: str) -> bytes:
        """An aligned piece as the kernel takes it."""
        return (unspell(piece) or b"") if self._spells_early else as_bytes(piece)

    def word_of(self, piece: Aligned) -> Aligned:
        """An aligned piece as the model spells it."""
        return spelled(piece) if self._spells_last else piece

    def _pieces(self, text: Aligned, plain: bool) -> Iterator[tuple[AddedToken | None, Aligned]]:
        raw, normalized = self._matchers[plain]
        budget = Budget(len(text[0]))
        for token, where in raw.cut(text[0]):
            if token:
                yield token, part(text, where)
                continue
            rest = normalize(self.rules.normalizers, part(text, where), budget, self._risky)
            for token, inner in normalized.cut(rest[0]):
                segment = part(rest, inner)
                pieces = [segment] if token else pre_tokenize(self._steps, segment, budget)
                yield from ((token, piece) for piece in pieces)
