"""Finding where a tool call ends: a closing tag inside one of its strings does not count."""

import re

from lexel.chat.tools import TAGS

_SIGNS = {
    "xml": re.compile(r"""\\[\s\S]?|["\n<]"""),
    "python": re.compile(r"""\\[\s\S]?|["'#\n<]"""),
}


class Block:
    """The body of one call, read piece by piece."""

    def __init__(self, style: str, *, sees_strings: bool) -> None:
        self.style = style
        self._signs = _SIGNS[style] if sees_strings else re.compile("<")
        self._pieces: list[str] = []
        self._inside = ""  # the quote that opened a string, or "#"

    def text(self) -> str:
        return "".join(self._pieces)

    def scan(self, text: str, start: int, *, final: bool) -> tuple[int, bool]:
        """How far `text` could be read from `start`, and whether that passed the closing tag."""
        closing = TAGS[self.style][1]
        at = start
        while match := self._signs.search(text, at):
            sign, at = match[0], match.start()
            ahead = text[at : at + len(closing)]
            longer = {"<": closing, "\\": "\\\\"}.get(sign, "")
            if self.style == "python" and sign in "\"'":
                longer = sign * 3
            if not final and len(ahead) < len(longer) and longer.startswith(ahead):
                break  # what comes next decides
            if ahead == closing and self._inside in ("", "#"):
                self._pieces.append(text[start:at])
                return at + len(closing), True
            is_triple = sign in "\"'" and longer and ahead.startswith(longer)
            at += self._pass(longer if is_triple and len(self._inside) != 1 else sign)
        else:
            at = len(text)
        self._pieces.append(text[start:at])
        return at, False

    def _pass(self, sign: str) -> int:
        if sign == "\n":  # ends a comment, and a string that was left open
            self._inside = self._inside if len(self._inside) == 3 else ""
        elif sign[0] == "\\":  # outside a string it escapes nothing
            return len(sign) if self._inside not in ("", "#") else 1
        elif not self._inside and sign != "<":
            self._inside = sign
        elif sign == self._inside != "#":
            self._inside = ""
        return len(sign)
