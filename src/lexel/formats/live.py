"""Other libraries' tokenizer objects. They are known by their attributes, so none is imported."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lexel.definition import Definition
from lexel.errors import UnsupportedError, first_line
from lexel.formats.hf import tokenizer_json
from lexel.formats.hf.config import Config, read_settings
from lexel.formats.hf.json_node import Node, parse_node
from lexel.formats.tiktoken.reader import from_ranks

# A transformers tokenizer's attributes that tokenizer_config.json holds under the same names.
_OPTIONS = (
    *("padding_side", "truncation_side", "model_input_names", "split_special_tokens"),
    *("clean_up_tokenization_spaces", "sanitize_control_tokens", "chat_control_tokens"),
    *("response_template", "model_max_length", "chat_template"),
)


def snapshot(source: Any, name: str) -> tuple[bytes, Callable[[], Definition]]:
    """A digest that changes whenever the object does, and what reads the object as it is now."""
    if hasattr(source, "_mergeable_ranks"):
        ranks, pattern = source._mergeable_ranks, source._pat_str  # noqa: SLF001
        specials = _without_spare_names(source._special_tokens)  # noqa: SLF001
        digest = _digest(repr((ranks, pattern, specials)))
        return digest, lambda: from_ranks(ranks, pattern, specials)
    is_transformers = hasattr(source, "special_tokens_map")
    backend = getattr(source, "backend_tokenizer", None) if is_transformers else source
    if not hasattr(backend, "to_str"):
        if is_transformers:
            raise UnsupportedError(f"{name} has no `tokenizers` back end; load its folder instead")
        raise TypeError(
            "a source is a str, a path, or a tokenizer of tokenizers, transformers or tiktoken, "
            f"not {type(source).__name__}"
        )
    try:
        text = backend.to_str()  # type: ignore[union-attr]
    except Exception as error:  # the library raises no narrower class
        raise UnsupportedError(f"{name} cannot be read: {first_line(error)}") from None
    config = json.dumps(_config(source) if is_transformers else {})

    def read() -> Definition:
        place = Path(name)
        definition = tokenizer_json.read_parts(parse_node(text, place))
        stated = Config(
            place, parse_node(config, place), Node(None, place), family="", has_files=False
        )
        return replace(definition, settings=read_settings(stated, definition))

    return _digest(config + text), read


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _without_spare_names(specials: dict[str, int]) -> dict[str, int]:
    """o200k_harmony has a reserved name for an id that has a real name too."""
    spare = {text for text in specials if re.fullmatch(r"<\|reserved_\d+\|>", text)}
    named = {id for text, id in specials.items() if text not in spare}
    return {text: id for text, id in specials.items() if not (text in spare and id in named)}


def _config(tokenizer: Any) -> dict[str, Any]:
    config = {key: value for key in _OPTIONS if (value := getattr(tokenizer, key, None))}
    named = tokenizer.special_tokens_map.items()
    config |= {key: str(token) for key, token in named if key.endswith("_token")}
    extras = getattr(tokenizer, "extra_special_tokens", None) or ()
    return config | {"extra_special_tokens": list(map(str, extras))}
