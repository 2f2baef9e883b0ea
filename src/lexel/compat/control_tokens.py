"""transformers' `sanitize_control_tokens`: control tokens in messages are encoded as text.

Each is fenced by two private-use characters before the template runs, and found again afterwards.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from lexel.chat.render.markers import any_of
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer, runtime_of

_OPEN, _CLOSE = "\U000f0000", "\U000f0001"
_NO_FENCES = dict.fromkeys(map(ord, _OPEN + _CLOSE))


class ControlTokens:
    """The special tokens and those `named`, or without names, all that `template` writes."""

    def __init__(self, tokenizer: Tokenizer, named: list[str] | None, template: str) -> None:
        self._encode = partial(tokenizer.encode, add_special_tokens=False)
        added = runtime_of(tokenizer).rules.added
        if named is None:
            written = _literal_text(template)
            named = [t.content for t in added if t.content in written and t.content.strip()]
        self._ids = {t.content: t.id for t in added}
        controls = [t.content for t in added if t.special or t.content in named]
        self._control = re.compile(any_of(controls))
        self._fences = re.compile(f"{_OPEN}({any_of(self._ids)}){_CLOSE}|[{_OPEN}{_CLOSE}]")

    def fenced(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._control.sub(rf"{_OPEN}\g<0>{_CLOSE}", value.translate(_NO_FENCES))
        if isinstance(value, dict):
            return {key: self.fenced(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.fenced, value))
        return value

    def encode(self, text: str) -> list[int]:
        """The ids of a rendered prompt, in which each fenced token is only text."""
        first, *rest = self._fences.split(text)
        ids = self._encode(first)
        for token, after in zip(rest[::2], rest[1::2], strict=True):
            if token:
                spelled = _continued(partial(self._encode, plain=True), token)
                if self._ids[token] in spelled:
                    raise InputError(f"{token!r} cannot be sanitized: its text gives its id")
                ids += spelled
            ids += _continued(self._encode, after)
        return ids


def _continued(encode: Callable[[str], list[int]], text: str) -> list[int]:
    """The ids of `text` in mid-prompt, without the space that some vocabularies put first."""
    line_break, ids = encode("\n"), encode("\n" + text)
    return ids[len(line_break) :] if ids[: len(line_break)] == line_break else encode(text)


@lru_cache(maxsize=16)
def _literal_text(template: str) -> str:
    """What a template can write of its own: its text and its strings, but not its comments."""
    import jinja2

    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    tokens = environment.lexer.tokenize(template)
    return "\0".join(token.value for token in tokens if token.type in ("data", "string"))
