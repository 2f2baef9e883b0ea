"""Older folders, whose `vocab.json` and `merges.txt` leave the rules to transformers' classes."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from lexel import definition as steps
from lexel._support.files import MAX_FILE_BYTES, read_text
from lexel.definition import Definition, Rules
from lexel.errors import FormatError, UnsupportedError
from lexel.formats.hf.bpe import read_merges
from lexel.formats.hf.class_tokens import GPT2, ROBERTA, added_tokens, class_post_processor
from lexel.formats.hf.config import Config, read_config
from lexel.formats.hf.folder import MERGES, VOCAB
from lexel.formats.hf.json_node import MAX_JSON_VALUES, Node, read_node, shown
from lexel.formats.hf.vocab import read_tokens
from lexel.models.bpe import Bpe
from lexel.pipeline import patterns


def read_legacy(vocab_path: Path, merges_path: Path) -> tuple[Definition, Config]:
    """The tokenizer, and the config with the family that it turned out to be of."""
    config = read_config(vocab_path.parent, family_matters=True)
    vocab = read_node(vocab_path, MAX_FILE_BYTES)
    tokens = read_tokens(vocab)
    family = config.family or _bare_family(vocab.value)
    if family not in (*GPT2, *ROBERTA, "qwen2", "whisper"):
        kind = f"the class {shown(family)}" if family else "a vocabulary that is not GPT-2's kind"
        raise UnsupportedError(
            f"{config.folder}: {VOCAB} and {MERGES} do not hold the rules of {kind}; "
            "save it with transformers, which writes a tokenizer.json"
        )
    model = Bpe(tokens, read_merges(_merge_lines(merges_path), vocab.value))
    if not config.family and "<|endoftext|>" in model.ids:
        config = replace(config, family=family)  # which names that token
    added = added_tokens(config, model.tokens)
    prefix_space = config.main["add_prefix_space"].get(bool, False)
    post_processor = class_post_processor(config, added)
    rules = Rules(added, (), (steps.ByteLevel(prefix_space, use_regex=True),), post_processor)
    if family == "qwen2":
        pre_tokenizers = steps.Split(patterns.QWEN2), steps.ByteLevel(prefix_space)
        rules = Rules(added, (steps.UnicodeForm("NFC"),), pre_tokenizers, post_processor)
    return Definition(model, rules), config


def _merge_lines(path: Path) -> Node:
    text = read_text(path)
    if not text.strip():
        raise FormatError(f"{path}: the file is empty")
    if text.count("\n") > MAX_JSON_VALUES:
        raise FormatError(f"{path}: over the limit of {MAX_JSON_VALUES:,} lines")
    # A byte-level token holds no raw whitespace, so none that is stripped here belongs to one.
    return Node([line for raw in text.splitlines() if (line := raw.strip())], path, "the file")


def _bare_family(vocab: Collection[str]) -> str:
    """With no config the two files are GPT-2's format, unless their tokens say otherwise."""
    return "gpt2" if "Ġ" in vocab and not any(token.endswith("</w>") for token in vocab) else ""
