"""Kimi's rank file. Its pattern is in the model's Python code, which the config names."""

from dataclasses import replace

from lexel.definition import AddedToken, Definition
from lexel.formats.hf.class_tokens import listed_tokens
from lexel.formats.hf.config import Config, read_settings
from lexel.formats.hf.json_node import shown
from lexel.formats.hf.vocab import checked_added

_CLASSES = ("tokenization_kimi.TikTokenTokenizer", "tokenization_moonshot.TikTokenTokenizer")
_RESERVED = 256


def is_named_in(config: Config) -> bool:
    entry = config.main["auto_map"]
    if isinstance(entry.value, dict):
        entry = entry["AutoTokenizer"]
    classes = entry.value if isinstance(entry.value, list) else [entry.value]
    # A fine-tuned model may name another repository's code, as "owner/model--module.Class".
    return any(isinstance(name, str) and name.split("--")[-1] in _CLASSES for name in classes)


def completed(definition: Definition, config: Config) -> Definition:
    """`definition`, with the ids after its ranks as the config names them, and its settings."""
    node, first = config.main["added_tokens_decoder"], definition.vocab_size
    added = {
        id: AddedToken(id, f"<|reserved_token_{id}|>") for id in range(first, first + _RESERVED)
    }
    for token in listed_tokens(config):
        if token.id < first or not token.content:
            raise node.error(f"cannot give the id {token.id} to {shown(token.content)}")
        added[token.id] = AddedToken(token.id, token.content, token.special)
    if len({token.content for token in added.values()}) < len(added):
        raise node.error("has a token twice")
    rules = replace(definition.rules, added=checked_added(node, added.values()))
    definition = replace(definition, rules=rules)
    config = replace(config, own_names={"bos": "[BOS]", "eos": "[EOS]"})
    return replace(definition, settings=read_settings(config, definition))
