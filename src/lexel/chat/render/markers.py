"""Markers and mode flags, and keeping outside text from spelling one.

A *marker* is a token that is found whole in text, such as `<|im_end|>`.
"""

import re
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import Any

from lexel.chat.render.notes import SHIELD, SLOT, VEIL, map_strings
from lexel.definition import UnicodeForm
from lexel.tokenizer import Tokenizer, runtime_of

# Turn and document boundaries that a vocabulary can hold though its template never writes them.
_BOUNDARY = re.compile(
    r"(begin|start|end).?of.?(text|turn|sentence)|eo[tm]_id|header_id|\|im_(start|end)"
    r"|<\|(system|developer|user|assistant|observation)\|>",
    re.IGNORECASE,
)
_FLAG_LITERAL = re.compile(r"""["'](/[a-z][a-z_]+)["']""")
# Where literal text starts or ends in Jinja source.
_LITERAL_EDGE = re.compile(r"""['"]|(?:(?<!\s)\s++)?\{\{-|-\}\}\s*|\{\{|\}\}""")
# A template looks these up or compares with them, whatever markers they resemble.
_SCHEMA_WORDS = """type function name description parameters properties required items enum default
    return arguments id content text title string number integer boolean array object null"""


def any_of(texts: Iterable[str]) -> str:
    """A regex for the longest of `texts`, shaped as a trie: `re` tries alternatives in turn."""
    texts = sorted(set(texts))
    if not texts:
        return "(?!)"  # never matches
    first, last = texts[0], texts[-1]
    shared = next((first[:n] for n in range(len(first)) if first[n] != last[n]), first)
    rests = [text[len(shared) :] for text in texts if text != shared]
    branches = [any_of(group) for _, group in groupby(rests, key=lambda rest: rest[0])]
    optional = "?" if len(rests) < len(texts) else ""
    return re.escape(shared) + (f"(?:{'|'.join(branches)}){optional}" if rests else "")


class Markers:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        runtime = runtime_of(tokenizer)
        rules, named = runtime.rules, runtime.settings.named_ids
        self.tokens = {token.content: token for token in rules.added if token.is_marker}
        self.by_id = {token.id: token for token in self.tokens.values()}
        self.longest = max(map(len, self.tokens), default=0)
        self.strips = any(token.lstrip or token.rstrip for token in self.tokens.values())

        self.named = {f"{name}_token": self._text(id) for name, id in named.items()}
        self.response_template = runtime.settings.config.get("response_template")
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
        # A shield after a marker's first character breaks it, unless that is its only character.
        self.any = re.compile(f"({self.regex})(?!{SHIELD})")
        self.sure = re.compile(f"({any_of([SLOT, *self.tokens.keys() - self.unsure])})(?!{SHIELD})")
        self.or_line_end = re.compile(f"({self.regex}|\n)")

    def _text(self, id: int) -> str:
        return self.by_id[id].content if id in self.by_id else self.tokenizer.decode([id])


class Shield:
    """Puts a shield note wherever a text could give all or part of one of `markers`.

    `source` is the template that the text is for.
    """

    def __init__(self, markers: Iterable[str], source: str) -> None:
        self.markers = markers = frozenset(markers)
        self._whole = re.compile(any_of(markers))
        self._longest = max(map(len, markers), default=1)
        self._openings = {marker[:n] for marker in markers for n in range(1, len(marker))}
        self._endings = {marker[n:] for marker in markers for n in range(1, len(marker))}
        self._first = re.compile(any_of(marker[0] for marker in markers))
        self._last = re.compile(any_of(marker[-1] for marker in markers))
        # As in `'<' ~ key ~ '>'`, a template's source can supply both ends of a marker.
        literals = _LITERAL_EDGE.split(source)
        lengths = range(1, self._longest)
        heads = self._openings & {literal[-n:] for literal in literals for n in lengths}
        tails = self._endings & {literal[:n] for literal in literals for n in lengths}
        self._middles = {
            marker[len(head) : -len(tail)].lower()
            for marker in markers
            for head in filter(marker.startswith, heads)
            for tail in filter(marker.endswith, tails)
        } - {"", *_SCHEMA_WORDS.split(), *_FLAG_LITERAL.findall(source)}

    def text(self, text: str, *, edges: bool = True) -> str:
        """`text` with shields. With `edges`, also where its start or end is part of a marker."""
        places = self._edges(text) if edges else []
        match = self._whole.search(text)
        while match:  # one at a time, since markers can overlap
            places.append(match.start() + 1)
            match = self._whole.search(text, match.start() + 1)
        if not places:
            return text
        cuts = [0, *sorted(set(places)), len(text)]
        return SHIELD.join(text[start:end] for start, end in pairwise(cuts))

    def data(self, value: Any) -> Any:
        return map_strings(self.text, value)

    def _edges(self, text: str) -> list[int]:
        """Where a marker could form with what the template writes before or after `text`."""
        core = text.strip()
        start = text.find(core[:1])
        places = []
        if len(core) <= self._longest and core.lower() in self._middles:
            places.append(start + 1)
        if self._last.search(core, 0, self._longest):
            for match in self._last.finditer(core, 0, self._longest):
                if core[: match.end()] in self._endings:
                    places.append(start + 1)
        if self._first.search(core, len(core) - self._longest):
            for match in self._first.finditer(core, len(core) - self._longest):
                if core[match.start() :] in self._openings:
                    places.append(start + match.end())
        return places


class ModeFlags:
    """The words, such as `/no_think`, that a template looks for in messages to set its mode."""

    def __init__(self, source: str) -> None:
        self.words = tuple(sorted(set(_FLAG_LITERAL.findall(source))))
        words = any_of(self.words)
        self._anywhere = re.compile(words)
        self._alone = re.compile(
            rf"(?<![\w/<~-])(?:(?<!\.)|(?<=\w\.)){words}(?![\w/>-]|\.\w)", re.ASCII
        )

    def found(self, text: str) -> tuple[str, ...]:
        """The flags that stand in `text` as words of their own."""
        if not self.words:
            return ()
        matches = self._anywhere.finditer(text)
        return tuple({m[0]: None for m in matches if self._alone.match(text, m.start())})

    def veiled(self, text: str) -> str:
        """`text`, in which the template will not find a flag inside a path or a tag."""

        def veil(match: re.Match[str]) -> str:
            return match[0] if self._alone.match(text, match.start()) else f"/{VEIL}{match[0][1:]}"

        return self._anywhere.sub(veil, text) if self.words else text

    def before_trailing(self, text: str) -> str:
        """`text` without the flags and the whitespace at its end."""
        core = text.rstrip()
        if core.endswith(self.words):
            for _ in self.words:
                word = next((word for word in self.words if core.endswith(word)), "")
                core = core.removesuffix(word).rstrip()
        return core
