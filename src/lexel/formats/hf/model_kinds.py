"""The "model" of a `tokenizer.json`: the reader and the writer for each of its kinds."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lexel.formats.hf.bpe import bpe_json, read_bpe
from lexel.formats.hf.json_node import Node, shown
from lexel.models import Model


class _Kind(NamedTuple):
    read: Callable[[Node], Model]
    write: Callable[[Any, dict[str, int]], dict[str, Any]]


_KINDS = {"BPE": _Kind(read_bpe, bpe_json)}


def read_model(node: Node) -> Model:
    kind = node["type"].get(str, _unnamed_kind(node.get(dict)))
    if kind not in _KINDS:
        raise node.unsupported(f"{shown(kind)} (Lexel runs {', '.join(_KINDS)} only)")
    return _KINDS[kind].read(node)


def model_json(model: Model, vocab: dict[str, int]) -> dict[str, Any]:
    """`vocab` is the model's, with any added tokens that must be listed in it."""
    return {"type": model.KIND, **_KINDS[model.KIND].write(model, vocab)}


def _unnamed_kind(fields: dict[str, Any]) -> str:
    """Old files do not name their kind, and are known by their keys."""
    if "merges" in fields:
        return "BPE"
    if isinstance(fields.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in fields else "WordLevel"
