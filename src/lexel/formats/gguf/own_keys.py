"""A definition as GGUF keys: the standard ones, and one of Lexel's own for what they cannot say."""

import json
from dataclasses import replace
from itertools import groupby
from typing import Any

from lexel._support.files import parse_json
from lexel.compiler.serialization import dump_record, load_record
from lexel.definition import Definition, Rules, Settings, check_size
from lexel.errors import FormatError, LexelError, UnsupportedError
from lexel.formats.gguf.families import FAMILIES, NFC, Family, sentencepiece
from lexel.formats.gguf.keys import (
    GGML,
    ID_KEYS,
    STOP_KEYS,
    TEMPLATE,
    Kind,
    chat_templates,
    listed_merges,
    listed_tokens,
    named_ids,
    padding_token,
    value_of,
)
from lexel.formats.gguf.metadata import Metadata
from lexel.formats.ranks import cuts
from lexel.models.bpe import Bpe, require_bpe
from lexel.models.spelling import byte_token

RECORD = "tokenizer.lexel.definition"
_VERSION = 1
_OWN_NAME = "lexel"  # no other program knows it, so each refuses the file rather than misread it
# The names that a written file may get. llama.cpp runs many others in its own way.
_WRITTEN_NAMES = ["gpt-2", "olmo", "smollm", "command-r", "falcon", "llama-bpe", "dbrx", "qwen2"]
_WRITTEN_NAMES += ["qwen35", "stablelm2", "gpt-4o", "tekken"]
_WRITTEN_NAMES += ["deepseek-coder", "deepseek-llm", "deepseek-v3"]


def tokenizer_metadata(definition: Definition) -> Metadata:
    """The `tokenizer.*` keys from which `read` gives `definition` back.

    Write a lone int as UINT32, a list of ints as INT32 and a list of floats as FLOAT32.
    """
    model = require_bpe(definition.model, "Writing a GGUF file")
    rules, settings = definition.rules, definition.settings
    tokens, kinds = _listing(definition)
    keys: Metadata = {GGML + "tokens": tokens, GGML + "token_type": kinds}
    keys |= _naming(definition, model)
    if model.merges:
        keys[GGML + "merges"] = [f"{model.tokens[a]} {model.tokens[b]}" for a, b in model.merges]
    keys |= {ID_KEYS[name]: id for name, id in settings.named_ids.items() if name in ID_KEYS}
    keys |= zip(STOP_KEYS, settings.stop_ids, strict=False)
    keys[GGML + "add_bos_token"] = rules.post_processor.prefix == (settings.named_ids.get("bos"),)
    keys[GGML + "add_eos_token"] = rules.post_processor.suffix == (settings.named_ids.get("eos"),)
    for name, template in settings.chat_templates.items():
        keys[TEMPLATE if name == "default" else f"{TEMPLATE}.{name}"] = template
    if names := [name for name in settings.chat_templates if name != "default"]:
        keys[TEMPLATE + "s"] = names
    keys[RECORD] = json.dumps(_record(definition, model, tokens), separators=(",", ":"))
    return keys


def from_record(metadata: Metadata) -> Definition:
    """The definition in keys that `tokenizer_metadata` made.

    Chat templates and named ids come from the standard keys, which GGUF editors change.
    """
    record = parse_json(value_of(metadata, RECORD, str, ""), RECORD)
    listed = listed_tokens(metadata)
    try:
        if record["version"] != _VERSION:
            raise UnsupportedError(f"{RECORD} is of a newer version; upgrade Lexel")
        rules: Rules = load_record(record["rules"], Rules)
        settings: Settings = load_record(record["settings"], Settings)
        model = _recorded_model(record, listed, metadata)
        if any(listed[token.id] != token.content for token in rules.added):
            raise FormatError(f"the tokens were edited after {RECORD} was written")
    except LexelError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError):
        raise FormatError(f"{RECORD} is damaged or does not fit the file's tokens") from None
    named = {**settings.named_ids, **named_ids(metadata, len(listed))}
    settings = replace(settings, named_ids=named, chat_templates=chat_templates(metadata))
    return Definition(model, rules, settings)


def _listing(definition: Definition) -> tuple[list[str], list[int]]:
    model = definition.model
    tokens = [padding_token(id) if t is None else t for id, t in enumerate(definition.spellings)]
    kinds = [Kind.UNUSED] * len(tokens)
    fallbacks = set(map(byte_token, range(256))) if model.byte_fallback else set()
    for token, id in model.ids.items():
        kinds[id] = Kind.BYTE if token in fallbacks else Kind.NORMAL
    for added in definition.rules.added:
        kinds[added.id] = Kind.CONTROL if added.special else Kind.USER_DEFINED
    if model.unk_id is not None:
        kinds[model.unk_id] = Kind.UNKNOWN
    return tokens, list(map(int, kinds))


def _record(definition: Definition, model: Bpe, listed: list[str]) -> dict[str, Any]:
    spaced = {id for token, id in model.ids.items() if " " in token}
    ambiguous = any(left in spaced for left, _ in model.merges)
    return {
        "version": _VERSION,
        "rules": dump_record(definition.rules),
        "settings": dump_record(replace(definition.settings, chat_templates={})),
        "size": len(model.tokens),
        "respelled": [[id, t] for id, t in enumerate(model.tokens) if t != listed[id]],
        "merges": model.merges if ambiguous else None,  # "a b c" does not show where it is cut
        "ignore_merges": model.ignore_merges,
        "byte_fallback": model.byte_fallback,
        "unk_id": model.unk_id,
        "fuse_unk": model.fuse_unk,
    }


def _recorded_model(record: dict[str, Any], listed: list[str], metadata: Metadata) -> Bpe:
    tokens: list[Any] = listed[: record["size"]]
    for id, token in record["respelled"]:
        check_size(longest_bytes=0 if token is None else len(token.encode(errors="replace")))
        tokens[id] = token
    ids = {token: id for id, token in enumerate(tokens) if token is not None}
    if len(ids) + tokens.count(None) != record["size"]:
        raise LookupError
    if record["merges"] is None:
        merges = listed_merges(metadata, ids)
    else:
        parts = [(tokens[pair[0]], tokens[pair[1]]) for pair in record["merges"]]
        merges = tuple((ids[left], ids[right]) for left, right in parts if left + right in ids)
        if len(set(merges)) != len(parts):
            raise LookupError
    return Bpe(
        tuple(tokens),
        merges,
        ignore_merges=bool(record["ignore_merges"]),
        byte_fallback=bool(record["byte_fallback"]),
        unk_id=None if record["unk_id"] is None else ids[tokens[record["unk_id"]]],
        fuse_unk=bool(record["fuse_unk"]),
    )


def _naming(definition: Definition, model: Bpe) -> Metadata:
    """The keys that name the family, if llama.cpp has one that gives these ids."""
    for name in _WRITTEN_NAMES:
        family = FAMILIES[name]
        # llama.cpp does not take tokens whole under "gpt-4o", as o200k's tokenizer.json does.
        whole = family.ignore_merges and name != "gpt-4o"
        if definition.rules.byte_level and _fits(definition, replace(family, ignore_merges=whole)):
            nfc = {GGML + "normalizer.nfc": True} if family.normalizers == NFC else {}
            return {GGML + "model": "gpt2", GGML + "pre": name, **nfc}
    for prefix in (True, False):
        if _fits(definition, sentencepiece(space_prefix=prefix)) and (
            scores := _scores(model, definition.vocab_size)
        ):
            return {
                GGML + "model": "llama",
                GGML + "pre": "default",
                GGML + "scores": scores,
                GGML + "add_space_prefix": prefix,
            }
    # Under "llama" the pre-tokenizer's name is not even looked at.
    return {GGML + "model": "gpt2", GGML + "pre": _OWN_NAME}


def _fits(definition: Definition, family: Family) -> bool:
    model, rules, named = definition.model, definition.rules, definition.settings.named_ids
    return (
        (rules.pre_tokenizers, rules.normalizers) == (family.pre_tokenizers, family.normalizers)
        and model.takes_whole_words == family.ignore_merges
        and model.byte_fallback != family.decoding.byte_level
        and rules.post_processor.prefix in ((), (named.get("bos"),))
        and rules.post_processor.suffix in ((), (named.get("eos"),))
        and not any(token.lstrip or token.rstrip or token.single_word for token in rules.added)
        and (rules.byte_level or not any(token.normalized for token in rules.added))
    )


def _scores(model: Bpe, vocab_size: int) -> list[float] | None:
    """Scores that order the merges as they stand; None if there are none such."""
    made = [model.joined(*pair) for pair in model.merges]
    order = [id for id, _ in groupby(made)]
    if len(order) != len(set(order)) or set(model.merges) != set(cuts(model.ids, model.ids)):
        return None
    ranks = {id: rank for rank, id in enumerate(order)}
    return [-float(ranks.get(id, len(order))) for id in range(vocab_size)]
