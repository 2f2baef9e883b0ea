"""The pipeline once more, for a text that may go on.

Each step is given what its input is sure to start with, and passes on what its output is then sure
to start with. Text before an added token or a settled cut is *closed*, and takes the usual way.
"""

import codecs
from dataclasses import dataclass
from functools import cached_property

from lexel._support.regex import Budget
from lexel.compiler.plan import SWAP, plan_for
from lexel.definition import Split
from lexel.healing.added_tokens import AddedTokens, Closed
from lexel.healing.normalizers import settled_normalized
from lexel.healing.prefixes import Prefixes, common_length
from lexel.healing.splits import Splitter
from lexel.models.bpe import Bpe
from lexel.models.spelling import unspell
from lexel.models.unigram import Unigram
from lexel.pipeline.added_tokens import by_phase
from lexel.pipeline.alignment import Aligned, as_characters
from lexel.pipeline.normalizers import normalize
from lexel.pipeline.pre_tokenizers import basic_steps, pre_tokenize
from lexel.runtime import Runtime

_LONG_TEXT = 512  # characters; of a longer text only the end is looked at, from a cut


@dataclass(frozen=True)
class Healed:
    """What `Tokenizer.heal` gives: ids to prompt a model with, and bytes that it must spell."""

    ids: list[int]  # the start of the text's ids that no continuation could change
    prefix: bytes  # the bytes of the other ids, which the next tokens must spell again


class Healer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, rules = runtime, runtime.rules
        self._definition = runtime.definition
        self._added = {
            plain: [AddedTokens(tokens) for tokens in by_phase(rules, plain=plain)]
            for plain in (False, True)
        }
        self._steps = [
            Splitter(step, self._definition) if isinstance(step, Split) else step
            for step in basic_steps(rules.pre_tokenizers)
        ]
        self._swaps = plan_for(self._definition).swaps

    def heal(self, text: str | bytes, add_special_tokens: bool, plain: bool) -> Healed:
        half = b""  # of a character
        if isinstance(text, bytes):
            decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
            decoder.decode(text[-3:])
            half = decoder.getstate()[0]
            text = text.removesuffix(half)
        ids = self._runtime.encode_part(text, plain=plain, at_start=True)
        count = max(len(ids) - self._unsettled(self._end_of(text), plain), 0)
        rest = b"".join(self._runtime.decoder.spelling(id) or b"" for id in ids[count:])
        first = self._runtime.rules.post_processor.prefix if add_special_tokens else ()
        return Healed([*first, *ids[:count]], rest + half)

    def _end_of(self, text: str | bytes) -> str | bytes:
        """`text` from a cut that another follows. From there on, both have the same ids."""
        kernel, size = self._runtime.kernel, _LONG_TEXT // 2
        while kernel.is_native and (size := size * 2) < len(text):
            first = kernel.next_cut(text, len(text) - size)
            if kernel.next_cut(text, first + size // 4) < len(text):
                return text[first:]
        return text

    def _unsettled(self, text: str | bytes, plain: bool) -> int:
        """How many of the text's last ids could change."""
        closed, last = self._pieces(as_characters(text), plain)
        pieces = [one if isinstance(one, int) else self._bytes_of(one[0]) for one in closed]
        settled = self._runtime.kernel.encode_pieces(pieces, plain) + self._settled_in(last, plain)
        return len(self._runtime.encode_part(text, plain=plain, at_start=True)) - len(settled)

    def _pieces(self, text: str, plain: bool) -> tuple[Closed, Aligned]:
        """The closed pieces, and what the next one is sure to start with."""
        rules, (raw, late) = self._runtime.rules, self._added[plain]
        budget = Budget(len(text))
        segments, last = raw.settled((text, range(len(text))))
        closed: Closed = []
        for one in segments:
            if isinstance(one, int):
                closed.append(one)
            else:
                closed += late.cut(normalize(rules.normalizers, one, budget))
        segments, last = late.settled(settled_normalized(rules.normalizers, last))
        closed += segments
        for step in self._steps:
            basic = [step.split if isinstance(step, Splitter) else step]
            closed = [
                piece
                for one in closed
                for piece in ([one] if isinstance(one, int) else pre_tokenize(basic, one, budget))
            ]
            if last[0] and isinstance(step, Splitter):
                pieces, last = step.settled(last)
                closed += pieces
            elif last[0]:
                (last,) = pre_tokenize(basic, last)
        return closed, last

    def _settled_in(self, piece: Aligned, plain: bool) -> list[int]:
        """The ids that any piece which starts with `piece` starts with.

        Some token of the longer piece ends where this one does, or starts with the rest of it from
        some place. The ids before a token are those of the text before it, in BPE as in Unigram.
        """
        model = self._definition.model
        if not piece[0] or not self._is_left_to_right:
            return []
        word = self._runtime.pipeline.word_of((piece[0], ()))[0]
        starts = [word[:place] for place in (*self._tokens.unfinished(word), len(word))]
        if model.takes_whole_words and any(start in model.ids for start in starts):
            return []
        encode = self._runtime.kernel.encode_pieces
        rows = [encode([self._word_bytes(start)], plain) if start else [] for start in starts]
        ids = rows[0][: common_length(rows)]
        while ids and isinstance(model, Unigram) and ids[-1] in self._stand_ins:
            ids.pop()  # unknown characters are judged as one run, which may go on
        return ids

    @cached_property
    def _is_left_to_right(self) -> bool:
        """Whether each token spells its own text, and no word is refused whole."""
        model = self._definition.model
        if not isinstance(model, Bpe):
            return isinstance(model, Unigram)
        has_all = not model.missing_bytes(self._runtime.rules.byte_level)
        keeps_all = has_all or (model.unk_id is not None and not model.byte_fallback)
        return keeps_all and not (model.prefix or model.suffix)

    @cached_property
    def _stand_ins(self) -> set[int]:
        return self._definition.model.stand_ins

    @cached_property
    def _tokens(self) -> Prefixes:
        return Prefixes(self._definition.model.ids)

    def _bytes_of(self, piece: str) -> bytes:
        return self._runtime.pipeline.bytes_of(piece.translate(SWAP) if self._swaps else piece)

    def _word_bytes(self, word: str) -> bytes:
        return (unspell(word) or b"") if self._runtime.rules.byte_level else self._bytes_of(word)
