"""The steps around a GGUF file's model: its family's, with what its keys and `pattern` change."""

import base64
from dataclasses import replace
from string import ascii_uppercase
from typing import cast, get_args

from lexel.definition import Lowercase, Metaspace
from lexel.errors import FormatError, InputError, UnsupportedError
from lexel.formats.gguf import families
from lexel.formats.gguf.families import FAMILIES, NFC, SMOLLM3, Family, PrependScheme
from lexel.formats.gguf.keys import GGML, value_of
from lexel.formats.gguf.metadata import Metadata
from lexel.formats.tiktoken.rust_regex import pre_tokenizers_for
from lexel.pipeline.charsmap import charsmap_of

_SMOLLM3_MARKERS = {128002: "<think>", 128012: "<|im_end|>", 128015: "<tool_call>"}


def family_of(metadata: Metadata, tokens: list[str], pattern: str | None) -> Family:
    match model := value_of(metadata, GGML + "model", str, ""):
        case "gpt2":
            family = _with_declared_steps(_named_family(metadata, tokens, pattern), metadata)
        case "whitespace":
            family = _with_declared_steps(FAMILIES[model], metadata)
        case "llama" | "gemma4":
            prefix = value_of(metadata, GGML + "add_space_prefix", bool, model == "llama")
            family = _with_declared_steps(families.sentencepiece(space_prefix=prefix), metadata)
        case "bert":
            family = _wordpiece_family(metadata, tokens)
        case "t5":
            family = _unigram_family(metadata)
        case _:
            raise UnsupportedError(
                f"the tokenizer model is {model[:80]!r}; "
                "Lexel runs bert, gemma4, gpt2, llama, t5 and whitespace"
            )
    if pattern is not None and model != "gpt2":
        raise InputError(f"the tokenizer model {model!r} has no pattern; leave out pattern=")
    return family


def is_smollm3(tokens: list[str]) -> bool:
    """SmolLM3's files name other families, which add BOS or lack its `ignore_merges`."""
    return len(tokens) == 128256 and all(tokens[id] == t for id, t in _SMOLLM3_MARKERS.items())


def _named_family(metadata: Metadata, tokens: list[str], pattern: str | None) -> Family:
    name = value_of(metadata, GGML + "pre", str, "")
    if pattern is None and name not in FAMILIES:
        cause = f"the pre-tokenizer {name[:80]!r} is not one that Lexel knows"
        raise UnsupportedError(
            f"{cause if name not in ('', 'default') else 'the file names no pre-tokenizer'}; pass "
            'pattern= with a regex or a name such as "llama-bpe", "qwen2" or "gpt2", '
            "or load the model's tokenizer.json",
            option="pattern",
        )
    own = SMOLLM3 if is_smollm3(tokens) else FAMILIES.get(name)
    if pattern is None:
        return own or FAMILIES[name]
    given = FAMILIES.get(pattern) or Family(pre_tokenizers_for(pattern, drop_unmatched=False))
    if own is None:
        # Only a vocabulary made from ranks has more merges than tokens, and it takes tokens whole.
        from_ranks = len(value_of(metadata, GGML + "merges", list[str], [])) > len(tokens)
        whole = given.ignore_merges or (from_ranks and given.decoding.byte_level)
        return replace(given, ignore_merges=whole)
    if given.decoding != own.decoding:
        raise InputError(
            f"the family {name[:80]!r} spells its tokens otherwise than {pattern[:80]!r} does; "
            "leave out pattern="
        )
    return replace(own, pre_tokenizers=given.pre_tokenizers)


def _wordpiece_family(metadata: Metadata, tokens: list[str]) -> Family:
    # Old files do not say, but only a cased vocabulary has capitals.
    is_uncased = set(ascii_uppercase).isdisjoint(tokens)
    lowercase = value_of(metadata, GGML + "normalizer.lowercase", bool, is_uncased)
    strip_accents = value_of(metadata, GGML + "normalizer.strip_accents", bool, lowercase)
    _refuse(metadata, "remove_extra_whitespaces", "precompiled_charsmap", "add_space_prefix")
    return _with_nfc(families.wordpiece(lowercase=lowercase, strip_accents=strip_accents), metadata)


def _unigram_family(metadata: Metadata) -> Family:
    key = GGML + "precompiled_charsmap"
    data = value_of(metadata, key, list[int], [])
    if data and not -128 <= min(data) <= max(data) <= 255:
        raise FormatError(f"{key} has an item that is not a byte")
    charsmap = base64.b64encode(bytes(byte & 255 for byte in data)).decode()
    charsmap_of(charsmap)  # refuses a damaged one
    prefix = value_of(metadata, GGML + "add_space_prefix", bool, False)
    family = families.unigram(
        charsmap,
        _prepend_scheme(metadata, "always" if prefix else "never"),
        remove_extra_spaces=value_of(metadata, GGML + "remove_extra_whitespaces", bool, False),
    )
    return _with_nfc(_with_lowercase(family, metadata), metadata)


def _with_declared_steps(family: Family, metadata: Metadata) -> Family:
    """A BPE family with the steps that the file's keys add."""
    _refuse(metadata, "remove_extra_whitespaces", "precompiled_charsmap")
    if not family.decoding.space_mark:
        _refuse(metadata, "add_space_prefix")
    if (prepend := _prepend_scheme(metadata, "never")) != "never":
        if not family.decoding.space_mark:
            _refuse(metadata, "metaspace.prepend_scheme")
        if not family.pre_tokenizers:
            steps = (Metaspace(prepend=prepend, split=False),)
            decoding = replace(family.decoding, strip_first_space=True)
            family = replace(family, normalizers=(), pre_tokenizers=steps, decoding=decoding)
    return _with_nfc(_with_lowercase(family, metadata), metadata)


def _with_lowercase(family: Family, metadata: Metadata) -> Family:
    # No key records the decomposition that comes before the accents are stripped.
    _refuse(metadata, "normalizer.strip_accents")
    lowercase = value_of(metadata, GGML + "normalizer.lowercase", bool, False)
    if not lowercase or Lowercase() in family.normalizers:
        return family
    return replace(family, normalizers=(Lowercase(), *family.normalizers))


def _with_nfc(family: Family, metadata: Metadata) -> Family:
    others = tuple(step for step in family.normalizers if step not in NFC)
    nfc = value_of(metadata, GGML + "normalizer.nfc", bool, others != family.normalizers)
    return replace(family, normalizers=NFC + others if nfc else others)


def _prepend_scheme(metadata: Metadata, default: PrependScheme) -> PrependScheme:
    key = GGML + "metaspace.prepend_scheme"
    if (scheme := value_of(metadata, key, str, default)) not in get_args(PrependScheme):
        raise FormatError(f"{key} is {scheme[:80]!r}; it should be always, first or never")
    return cast(PrependScheme, scheme)


def _refuse(metadata: Metadata, *steps: str) -> None:
    for step in steps:
        if metadata.get(GGML + step):
            raise UnsupportedError(
                f"Lexel cannot reproduce {GGML}{step}; load the model's tokenizer.json"
            )
