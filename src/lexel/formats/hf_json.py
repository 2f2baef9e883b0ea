"""Hugging Face's files: a `tokenizer.json`, or an older folder, and the settings beside it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lexel._files import MAX_FILE_BYTES, find
from lexel.definition import (
    Decoding,
    Definition,
    Metaspace,
    Model,
    Prepend,
    Replace,
    Rules,
    byte_token,
    spell,
)
from lexel.errors import FormatError, InputError, NotFoundError, UnsupportedError
from lexel.formats import hf_config, hf_rules
from lexel.formats.hf_legacy import ADDED, MERGES, VOCAB, read_legacy
from lexel.formats.hf_model import check_kind, read_added, read_model
from lexel.formats.hf_node import Node, read_node, shown
from lexel.formats.hf_write import TOKENIZER, write
from lexel.text.normalizers import normalize

__all__ = ["FILE_PATTERNS", "read", "source_files", "write"]

FILE_PATTERNS = [TOKENIZER, VOCAB, MERGES, ADDED, *hf_config.FILES]
FILE_PATTERNS += [f"{hf_config.MORE_TEMPLATES}/*.jinja"]

MAX_GROWTH = 1024

_PARTS = {"model", "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"}
# Options of the last call before saving. Like transformers, Lexel takes them from each call.
_CALL_OPTIONS = {"truncation", "padding"}


def read(path: Path) -> Definition:
    """The tokenizer in a folder, or in a `tokenizer.json` of any name."""
    main = _main_files(path)
    with suppress(MemoryError):
        if len(main) == 1:
            definition = _read_tokenizer(read_node(main[0], MAX_FILE_BYTES))
            config = hf_config.read_config(main[0].parent, family_matters=False)
        else:
            definition, config = read_legacy(*main)
        return replace(definition, settings=hf_config.read_settings(config, definition))
    raise FormatError(f"{path}: too large for the memory that is free")


def source_files(path: Path) -> list[Path]:
    """Every file that `read` may open."""
    main = _main_files(path)
    folder = main[0].parent
    added = find(folder, ADDED) if len(main) > 1 else None
    return [*main, *([added] if added else []), *hf_config.config_files(folder)]


def _main_files(path: Path) -> list[Path]:
    if not path.is_dir():
        merges = find(path.parent, MERGES) if path.name.lower() == VOCAB else None
        return [path, merges] if merges else [path]
    if tokenizer := find(path, TOKENIZER):
        return [tokenizer]
    if (vocab := find(path, VOCAB)) and (merges := find(path, MERGES)):
        return [vocab, merges]
    for name, kind in (("vocab.txt", "WordPiece"), ("tokenizer.model", "SentencePiece's format")):
        if found := find(path, name):
            raise UnsupportedError(
                f"{found}: {kind} is not supported; Lexel needs a BPE {TOKENIZER}"
            )
    raise NotFoundError(f"{path}: holds no {TOKENIZER}, nor {VOCAB} with {MERGES}")


def _read_tokenizer(file: Node) -> Definition:
    if not isinstance(file["model"].value, dict):
        raise file.error(f'is not that of a {TOKENIZER}: it has no "model" object')
    check_kind(file["model"])
    file["version"].choice(["1.0"], "1.0")
    if unknown := file.value.keys() - {"version", *_PARTS, *_CALL_OPTIONS}:
        raise file[min(unknown)].unsupported("this part")
    rules = Rules(
        normalizers=hf_rules.read_normalizers(file["normalizer"]),
        splitters=hf_rules.read_splitters(file["pre_tokenizer"]),
        frame=hf_rules.read_frame(file["post_processor"]),
        decoding=hf_rules.read_decoding(file["decoder"]),
    )
    model, added = read_added(file["added_tokens"], read_model(file["model"]))
    if file["decoder"].value is None:
        rules = replace(rules, decoding=_undoing(rules, model))
    definition = Definition(model, replace(rules, added=added))
    _check_unknown_token(file["model"]["unk_token"], definition)
    _check_frame(file["post_processor"], definition)
    _check_normalizers(file["normalizer"], definition.rules)
    return definition


def _undoing(rules: Rules, model: Model) -> Decoding:
    """For a file without a decoder, where the reference would join the tokens with spaces."""
    if rules.byte_level:
        return Decoding()
    marks = [step.replacement for step in rules.splitters if isinstance(step, Metaspace)]
    marks += [
        step.content
        for step in rules.normalizers
        if isinstance(step, Replace) and step.pattern == " " and len(step.content) == 1
    ]
    return Decoding(False, marks[0] if marks else None, model.byte_fallback)


def _check_unknown_token(node: Node, definition: Definition) -> None:
    """The reference fails on the first text that needs an unknown token that it lacks."""
    model = definition.model
    if node.value is None or model.unk_id is not None:
        return
    if definition.rules.byte_level:
        needed = list(spell(bytes(range(256))))
    else:
        needed = [byte_token(byte) for byte in range(256)] if model.byte_fallback else [node.value]
    if not all(token in model.ids for token in needed):
        raise node.error(f"is {shown(node.value)}, which is not in the vocabulary")


def _check_frame(node: Node, definition: Definition) -> None:
    frame, tokens = definition.rules.frame, definition.model.tokens
    added = {token.id for token in definition.rules.added}
    for id in (*frame.prefix, *frame.suffix, *(part for part, _ in frame.pair)):
        if isinstance(id, int) and id not in added and (id >= len(tokens) or tokens[id] is None):
            raise node.error(f"adds the id {id}, which is not in the vocabulary")


def _growth(rules: Rules) -> float:
    """How many characters the file's own insertions could make of one."""
    growth = 2.0 ** sum(isinstance(step, Metaspace) for step in rules.splitters)
    for step in rules.normalizers:
        if isinstance(step, Prepend):
            growth *= 1 + len(step.text)
        elif isinstance(step, Replace):
            replaced = 1 if step.is_regex else len(step.pattern) or 1
            growth *= max(1, len(step.content) / replaced)
    return growth


def _check_normalizers(node: Node, rules: Rules) -> None:
    """Refuse now what the reference would garble, or decide by chance, later."""
    if _growth(rules) > MAX_GROWTH:
        raise node.error(f"could make text longer than the limit of {MAX_GROWTH:,} times")
    seen: dict[str, str] = {}
    try:
        for step in rules.normalizers:
            for sample in "aA0 .\n":
                normalize([step], (sample, ()))
        contents = [token.content for token in rules.added if token.normalized]
        texts = [normalize(rules.normalizers, (content, ()))[0] for content in contents]
    except (InputError, UnsupportedError) as error:
        raise UnsupportedError(f"{node.file}: {error}") from None
    for content, text in zip(contents, texts, strict=True):
        if not text:
            raise node.unsupported(f"leaving nothing of the added token {shown(content)}")
        if (other := seen.setdefault(text, content)) != content:
            raise node.unsupported(f"making the added tokens {shown([other, content])} alike")
