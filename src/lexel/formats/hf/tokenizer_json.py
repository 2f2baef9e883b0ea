"""Reading and writing a `tokenizer.json`, with the settings beside it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from lexel._support.files import MAX_FILE_BYTES
from lexel._support.regex import matches
from lexel.definition import Definition, Rules, SentencePieceNormalizer
from lexel.errors import FormatError, InputError, UnsupportedError
from lexel.formats.hf import steps, unigram, wordpiece
from lexel.formats.hf.bpe import bpe_json, read_bpe
from lexel.formats.hf.config import Config, read_config, read_settings
from lexel.formats.hf.decoder import decoder_json, read_decoding
from lexel.formats.hf.folder import TOKENIZER, merges_beside
from lexel.formats.hf.json_node import Json, Node, read_node, shown
from lexel.formats.hf.legacy import read_legacy
from lexel.formats.hf.post_processor import post_processor_json, read_post_processor
from lexel.formats.hf.vocab import read_added, vocab_json
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.models.spelling import byte_token, spell
from lexel.pipeline.added_tokens import as_normalized
from lexel.pipeline.normalizers import garbling, growth, risky_replacements

MAX_GROWTH = 1024

# The "model" of each kind. A writer is also given the vocabulary, as the file must list it.
_READERS: dict[str, Callable[[Node], Model]] = {
    "BPE": read_bpe,
    "WordPiece": wordpiece.read_wordpiece,
    "WordLevel": wordpiece.read_word_level,
    "Unigram": unigram.read_unigram,
}
_WRITERS: dict[str, Callable[..., Json]] = {
    "BPE": bpe_json,
    "WordPiece": wordpiece.wordpiece_json,
    "WordLevel": wordpiece.word_level_json,
    "Unigram": unigram.unigram_json,
}

_PARTS = {"model", "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"}
# Options of the last call before saving. Like transformers, Lexel takes them from each call.
_CALL_OPTIONS = {"truncation", "padding"}


def read(path: Path, amend: Callable[[Definition, Config], Rules] | None = None) -> Definition:
    """`path` is a `tokenizer.json` of any name, or an older folder's `vocab.json`."""
    with suppress(MemoryError):
        if merges := merges_beside(path):
            definition, config = read_legacy(path, merges)
        else:
            file = read_node(path, MAX_FILE_BYTES, unigram.rough_float)
            definition = read_parts(file)
            config = _with_saved_options(read_config(path.parent, family_matters=False), file)
            if amend and (rules := amend(definition, config)) != definition.rules:
                definition = Definition(definition.model, _with_symbols(rules, normalized=True))
                check_normalizers(file["normalizer"], definition.rules)
        return replace(definition, settings=read_settings(config, definition))
    raise FormatError(f"{path}: too large for the memory that is free")


def tokenizer_file(definition: Definition) -> bytes:
    definition = replace(definition, rules=_with_symbols(definition.rules, normalized=False))
    model, rules = definition.model, definition.rules
    vocab, added = vocab_json(definition)
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": steps.steps_json("normalizers", rules.normalizers),
        "pre_tokenizer": steps.steps_json("pretokenizers", rules.pre_tokenizers),
        "post_processor": post_processor_json(rules.post_processor, definition.spellings),
        "decoder": decoder_json(rules.decoding),
        "model": {"type": model.KIND, **_WRITERS[model.KIND](model, vocab)},
    }
    return msgspec.json.encode(tokenizer) + b"\n"


def read_parts(file: Node) -> Definition:
    if not isinstance(file["model"].value, dict):
        raise file.error(f'is not that of a {TOKENIZER}: it has no "model" object')
    kind = file["model"]["type"].get(str, _unnamed_kind(file["model"].value))
    if kind not in _READERS:
        raise file["model"].unsupported(f"{shown(kind)} (Lexel runs {', '.join(_READERS)} only)")
    model = _READERS[kind](file["model"])
    file["version"].choice(["1.0"], "1.0")
    if unknown := file.value.keys() - {"version", *_PARTS, *_CALL_OPTIONS}:
        raise file[min(unknown)].unsupported("this part")
    rules = Rules(
        normalizers=steps.read_normalizers(file["normalizer"]),
        pre_tokenizers=steps.read_pre_tokenizers(file["pre_tokenizer"]),
        post_processor=read_post_processor(file["post_processor"]),
    )
    model, added = read_added(file["added_tokens"], model)
    rules = replace(rules, added=added, decoding=read_decoding(file["decoder"], rules, model))
    definition = Definition(model, _with_symbols(rules, normalized=True))
    _check_unknown_token(file["model"]["unk_token"], definition)
    _check_post_processor(file["post_processor"], definition)
    check_normalizers(file["normalizer"], definition.rules)
    return definition


def _with_saved_options(config: Config, file: Node) -> Config:
    """As in transformers, the saved call gives the sides and the pad token that a config lacks."""
    sides = {f"{part}_side": file[part]["direction"].get(str, "").lower() for part in _CALL_OPTIONS}
    pad = file["padding"]["pad_token"].get(str, "")
    settings = {key: side for key, side in sorted(sides.items()) if side in ("left", "right")}
    return replace(config, own_names={"pad": pad} if pad else {}, own_settings=settings)


def _unnamed_kind(fields: Json) -> str:
    """Old files do not name their kind, and are known by their keys."""
    if "merges" in fields:
        return "BPE"
    if isinstance(fields.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in fields else "WordLevel"


def _with_symbols(rules: Rules, *, normalized: bool) -> Rules:
    """SentencePiece finds its symbols in normalized text, where the reference would miss them."""
    own = (step for step in rules.normalizers if isinstance(step, SentencePieceNormalizer))
    if not (symbols := {symbol for step in own for symbol in step.protected}):
        return rules
    added = (replace(t, normalized=normalized) if t.content in symbols else t for t in rules.added)
    return replace(rules, added=tuple(added))


def _check_unknown_token(node: Node, definition: Definition) -> None:
    """The reference fails on the first text that needs an unknown token that it lacks."""
    model = definition.model
    if node.value is None or model.unk_id is not None or not isinstance(model, Bpe):
        return
    if definition.rules.byte_level:
        needed = list(spell(bytes(range(256))))
    else:
        needed = [byte_token(byte) for byte in range(256)] if model.byte_fallback else [node.value]
    if not all(token in model.ids for token in needed):
        raise node.error(f"is {shown(node.value)}, which is not in the vocabulary")


def _check_post_processor(node: Node, definition: Definition) -> None:
    for id in definition.rules.post_processor.ids:
        if id >= len(definition.spellings) or definition.spellings[id] is None:
            raise node.error(f"adds the id {id}, which is not in the vocabulary")


def check_normalizers(node: Node, rules: Rules) -> None:
    """Refuse normalizers under which the reference garbles text or has no fixed result."""
    if growth(rules) > MAX_GROWTH:
        raise node.error(f"could make text longer than the limit of {MAX_GROWTH:,} times")
    seen: dict[str, str] = {}
    try:
        for step in risky_replacements(rules):
            if any(next(matches(step.regex, sample), None) == (0, 0) for sample in "aA0 .\n"):
                raise garbling(step)
        contents = [token.content for token in rules.added if token.normalized]
        texts = [as_normalized(rules, content) for content in contents]
    except (InputError, UnsupportedError) as error:
        raise UnsupportedError(f"{node.file}: {error}") from None
    for content, text in zip(contents, texts, strict=True):
        if not text:
            raise node.unsupported(f"leaving nothing of the added token {shown(content)}")
        if (other := seen.setdefault(text, content)) != content:
            raise node.unsupported(f"making the added tokens {shown([other, content])} alike")
