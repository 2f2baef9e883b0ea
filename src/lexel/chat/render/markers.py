"""A vocabulary's markers: the tokens, such as `<|im_end|>`, that are found whole in text."""

import re

from lexel.chat.render.any_of import any_of
from lexel.chat.render.notes import SHIELD, SLOT
from lexel.definition import UnicodeForm
from lexel.tokenizer import Tokenizer, runtime_of

# Turn and document boundaries that a vocabulary can hold though its template never writes them.
_BOUNDARY = re.compile(
    r"(begin|start|end).?of.?(text|turn|sentence)|eo[tm]_id|header_id|\|im_(start|end)"
    r"|<\|(system|developer|user|assistant|observation)\|>",
    re.IGNORECASE,
)


class Markers:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        rules, named = runtime_of(tokenizer).rules, runtime_of(tokenizer).settings.named_ids
        self.tokens = {token.content: token for token in rules.added if token.is_marker}
        self.by_id = {token.id: token for token in self.tokens.values()}
        self.longest = max(map(len, self.tokens), default=0)
        self.strips = any(token.lstrip or token.rstrip for token in self.tokens.values())

        self.named = {f"{name}_token": self._text(id) for name, id in named.items()}
        self.stop_texts = {self._text(id) for id in tokenizer.stop_ids}
        ends = {self._text(named[name]) for name in ("bos", "eos", "pad") if name in named}
        self.boundaries = {*ends, *self.stop_texts, *filter(_BOUNDARY.search, self.tokens)}

        rewrites = not all(isinstance(step, UnicodeForm) for step in rules.normalizers)
        # Whether these match depends on their surroundings, so the tokenizer is left to decide.
        self.unsure = {
            text
            for text, token in self.tokens.items()
            if token.single_word or (token.normalized and rewrites)
        }
        self.regex = any_of(self.tokens)
        self.any = re.compile(f"({self.regex})(?!{SHIELD})")
        self.sure = re.compile(f"({any_of([SLOT, *self.tokens.keys() - self.unsure])})(?!{SHIELD})")
        self.or_line_end = re.compile(f"({self.regex}|\n)")

    def _text(self, id: int) -> str:
        return self.by_id[id].content if id in self.by_id else self.tokenizer.decode([id])
