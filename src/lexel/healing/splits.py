"""Which of a pattern's pieces stay as they are when the text goes on."""

from lexel._support.regex import matches
from lexel.compiler.scanners import scanner_for
from lexel.definition import Definition, Split
from lexel.healing.open_matches import open_starts, settled_matches
from lexel.healing.prefixes import Prefixes
from lexel.pipeline import patterns, unicode
from lexel.pipeline.alignment import Aligned, part
from lexel.pipeline.pre_tokenizers import JOINS, grouped, parts_of

_ANY = "?"  # stands for the character that a phrase's look-ahead reads last


class Splitter:
    def __init__(self, split: Split, definition: Definition) -> None:
        self.split = split
        scanner = scanner_for([split], definition)
        self._has_scanner = scanner is not None
        # Phrases are looked up, because their part of the pattern grows with the vocabulary.
        phrases = [*scanner.phrase_texts.values()] if scanner else []
        # After an indent, the look-ahead reads one more blank first.
        phrases += [text + blank for text in phrases if text[-1] in " \t" for blank in " \t"]
        self._phrases = Prefixes(text + _ANY for text in phrases)
        self._pattern = patterns.INTEGERS if phrases else split.regex

    def settled(self, piece: Aligned) -> tuple[list[Aligned], Aligned]:
        """The closed pieces, and what the next one is sure to start with."""
        text, split, whitespace = piece[0], self.split, unicode.characters("whitespace")
        has_rare_blank = text[-1] in whitespace and text[-1] not in " \t\r\n"
        in_phrases = self._phrases.unfinished(text[:-1] + " " if has_rare_blank else text)
        starts = {*open_starts(self._pattern, text), *in_phrases}
        spans, stop = settled_matches(split.regex, text, starts)
        parts = list(parts_of(spans, stop, split.invert))
        pieces, last = list(grouped(parts, split.behavior)), (0, 0)
        if parts and not (split.behavior == "Removed" and parts[-1][2]):
            may_join = any(before == parts[-1][2] for before, _ in JOINS[split.behavior])
            if may_join or not spans or spans[-1][1] < stop:  # the text between matches may go on
                last = pieces.pop()
        if self._has_scanner and stop not in in_phrases:
            # In these patterns, a match can only grow unless it is all whitespace.
            _, size = next(matches(self._pattern, text[stop:]), (0, 0))
            if text[stop : stop + size].strip(whitespace):
                last = stop, stop + size
        return [part(piece, slice(a, b)) for a, b in pieces if a < b], part(piece, slice(*last))
