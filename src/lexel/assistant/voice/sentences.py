"""Cutting streamed Markdown into sentences that can be spoken."""

import re

MAX_SENTENCE = 400  # characters; a longer run is cut at a space, so that speech never stalls

_END = re.compile(r"""\n|[.!?…]+["'”’)\]*_]*(?=\s)|[。！？]""")
_NOT_AN_END = re.compile(
    r"(?:^\W*\d+|\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|approx|e\.g|i\.e)|(?<![\w'’])[A-HJ-Z])\.\Z"
)
_FENCE = re.compile(r"\s*(?:```|~~~)")
_UNSPOKEN = (
    (re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)"), r"\1"),  # a link keeps its words
    (re.compile(r"https?://\S*[\w/]"), "a link"),
    (re.compile(r"^\s*(?:#+|>+|[-*+])\s+"), ""),
    (re.compile(r"(?<=\d)\s*\*\s*(?=\d)"), " times "),
    (re.compile(r"</?[A-Za-z|][^<>\s]*>|[*`]|~~|\\[()\[\]]|\\boxed|\$\$"), ""),
    (re.compile(r"[_|{}\s]+"), " "),
)


class Sentences:
    """Feed it an answer as it streams. Markup and blocks of code are left out."""

    def __init__(self) -> None:
        self._pending = ""
        self._in_code = False

    def feed(self, text: str) -> list[str]:
        """The sentences that `text` completes."""
        pending, start, found = self._pending + text, 0, []
        while length := self._first_length(pending[start : start + MAX_SENTENCE]):
            part = pending[start : start + length]
            start += length
            if _FENCE.match(part):
                self._in_code = not self._in_code
            elif not self._in_code and (sentence := _speakable(part)):
                found.append(sentence)
        self._pending = pending[start:]
        return found

    def finish(self) -> list[str]:
        """What is left at the end of the answer."""
        found = self.feed("\n")
        self._in_code = False
        return found

    @staticmethod
    def _first_length(text: str) -> int:
        for end in _END.finditer(text):
            if not _NOT_AN_END.search(text, 0, end.end()):
                return end.end()
        return 0 if len(text) < MAX_SENTENCE else text.rfind(" ") + 1 or MAX_SENTENCE


def _speakable(text: str) -> str:
    for pattern, replacement in _UNSPOKEN:
        text = pattern.sub(replacement, text)
    return text.strip() if any(character.isalnum() for character in text) else ""
