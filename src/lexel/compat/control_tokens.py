"""transformers' `sanitize_control_tokens`: control tokens in messages are encoded as text.

Each is fenced by two private-use characters before the template runs, and found again afterwards.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from lexel.compat.batch_encoding import BatchEncoding
from lexel.errors import InputError

if TYPE_CHECKING:
    from lexel.compat.auto import AutoTokenizer

_OPEN, _CLOSE = "\U000f0000", "\U000f0001"
_NO_FENCES = dict.fromkeys(map(ord, _OPEN + _CLOSE))


class ControlTokens:
    def __init__(self, owner: "AutoTokenizer", template: str) -> None:
        self.owner = owner
        added = owner._rules.added
        if (named := owner.chat_control_tokens) is None:
            written = _literal_text(template)
            named = [t.content for t in added if t.content in written and t.content.strip()]
        self.control = re.compile(
            any_of(t.content for t in added if t.special or t.content in named)
        )
        inside = any_of(token.content for token in added)
        self.fences = re.compile(f"{_OPEN}({inside}){_CLOSE}|[{_OPEN}{_CLOSE}]")

    def fenced(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.control.sub(rf"{_OPEN}\g<0>{_CLOSE}", value.translate(_NO_FENCES))
        if isinstance(value, dict):
            return {key: self.fenced(item) for key, item in value.items()}
        return list(map(self.fenced, value)) if isinstance(value, list | tuple) else value

    def encoded(
        self, texts: list[str], is_batch: bool, *, truncation: bool | str, **options: Any
    ) -> BatchEncoding:
        rows = list(map(self._ids, texts))
        if cut := self.owner._truncation(truncation, options["max_length"], 0):
            kept = slice(cut.length) if cut.side == "right" else slice(-cut.length, None)
            rows = [row[kept] for row in rows]
        is_batch = is_batch or bool(options["return_tensors"])
        return self.owner.pad({"input_ids": rows if is_batch else rows[0]}, **options)

    def _ids(self, text: str) -> list[int]:
        encode = partial(self.owner.tokenizer.encode, add_special_tokens=False)
        first, *rest = self.fences.split(text)
        ids = encode(first)
        for token, after in zip(rest[::2], rest[1::2], strict=True):
            if token:
                spelled = _continued(partial(encode, plain=True), token)
                if self.owner.convert_tokens_to_ids(token) in spelled:
                    raise InputError(f"{token!r} cannot be sanitized: its text gives its id")
                ids += spelled
            ids += _continued(encode, after)
        return ids


def any_of(texts: Iterable[str]) -> str:
    """A regex for the longest of `texts` that is there."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _continued(encode: Callable[[str], list[int]], text: str) -> list[int]:
    """A line break in front takes the space that some vocabularies put before a text."""
    line_break, ids = encode("\n"), encode("\n" + text)
    return ids[len(line_break) :] if ids[: len(line_break)] == line_break else encode(text)


@lru_cache(maxsize=16)
def _literal_text(template: str) -> str:
    """What a template can write of its own: its text and its strings, but not its comments."""
    import jinja2

    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    tokens = environment.lexer.tokenize(template)
    return "\0".join(token.value for token in tokens if token.type in ("data", "string"))
