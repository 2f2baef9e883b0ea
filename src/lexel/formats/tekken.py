"""Mistral's `tekken.json`: a pattern, and ranks whose ids come after the special tokens'."""

import binascii
from dataclasses import replace
from pathlib import Path

from lexel._support.files import MAX_FILE_BYTES
from lexel.definition import Definition, PostProcessor
from lexel.errors import DetailedError, located
from lexel.formats.hf.config import read_config, read_settings
from lexel.formats.hf.json_node import Node, read_node, shown
from lexel.formats.tiktoken.reader import from_ranks

_NAMES = {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
# Files of these versions may list no special tokens, and then have the usual ones.
_EARLY_VERSIONS = ("v1", "v2", "v3", "v7")
_USUAL = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
]


def read(path: Path) -> Definition:
    file = read_node(path, MAX_FILE_BYTES)
    special = _special_tokens(file)
    ranks = _ranks(file["vocab"], len(special), file["config"]["default_vocab_size"].id())
    pattern = file["config"]["pattern"].get(str)
    try:
        definition = from_ranks(ranks, pattern, special)
    except DetailedError as error:
        raise located(error, path) from None
    rules = replace(definition.rules, post_processor=PostProcessor.around((special["<s>"],), ()))
    definition = replace(definition, rules=rules)
    config = replace(read_config(path.parent, family_matters=False), own_names=_NAMES)
    return replace(definition, settings=read_settings(config, definition))


def _special_tokens(file: Node) -> dict[str, int]:
    node, count = file["special_tokens"], file["config"]["default_num_special_tokens"].id()
    if node.value is None and file["config"]["version"].get(str) in _EARLY_VERSIONS:
        texts = list(_USUAL)
    else:
        texts = []
        for rank, entry in enumerate(node.items()):
            if entry["rank"].get(int) != rank:
                raise entry["rank"].error(f"should be {rank}")
            texts.append(entry["token_str"].get(str))
    texts += [f"<SPECIAL_{id}>" for id in range(len(texts), count)]
    special = {text: id for id, text in enumerate(texts)}
    if not len(special) == len(texts) == count or "<s>" not in special:
        raise node.error(f"should be at most {count:,} different tokens, with '<s>' among them")
    return special


def _ranks(node: Node, first_id: int, size: int) -> dict[bytes, int]:
    """The file lists more tokens than the model has ids for."""
    entries = node.get(list)
    if not 0 < size - first_id <= len(entries):
        raise node.error(f"has {len(entries):,} tokens, which cannot give {size:,} ids in all")
    ranks: dict[bytes, int] = {}
    for rank, entry in enumerate(entries[: size - first_id]):
        try:
            token = binascii.a2b_base64(entry["token_bytes"], strict_mode=True)
            if entry["rank"] != rank or token in ranks:
                raise ValueError
        except (KeyError, TypeError, ValueError):
            raise node.error(f"has {shown(entry)}, not a new token of rank {rank}") from None
        ranks[token] = first_id + rank
    return ranks
