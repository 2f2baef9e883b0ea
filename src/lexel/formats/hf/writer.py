"""Writing the files that `tokenizers` and transformers load."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lexel._support.files import explained, find, write_bytes, write_json
from lexel.definition import (
    AddedToken,
    ByteLevel,
    Decoding,
    Definition,
    Digits,
    Metaspace,
    Normalizer,
    PostProcessor,
    Prepend,
    PreTokenizer,
    Punctuation,
    Replace,
    Split,
    Strip,
    UnicodeForm,
)
from lexel.errors import UnsupportedError
from lexel.formats.hf.config import NAMES, OWN_KEY, OWN_VERSION, TOKEN_LISTS
from lexel.formats.hf.folder import (
    CONFIG,
    MORE_TEMPLATES,
    TEMPLATE,
    TEMPLATE_JSON,
    TOKEN_MAP,
    TOKENIZER,
    more_templates,
)
from lexel.formats.hf.json_node import shown
from lexel.formats.hf.model_kinds import model_json
from lexel.formats.hf.vocab import ADDED_ONLY, FLAGS

Json = dict[str, Any]


def write(definition: Definition, folder: Path) -> None:
    tokenizer = tokenizer_json(definition)
    named = _named_tokens(definition)
    config = _config(definition, named)
    templates = _template_files(definition.settings.chat_templates, folder)
    text = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))
    write_bytes(folder / TOKENIZER, text.encode() + b"\n")
    write_json(folder / CONFIG, config)
    write_json(folder / TOKEN_MAP, named)
    earlier = [find(folder, TEMPLATE), find(folder, TEMPLATE_JSON)]
    for path in filter(None, [*earlier, *more_templates(folder)]):
        if path not in templates:
            with explained(path, "remove"):
                path.unlink()
    for path, template in templates.items():
        write_bytes(path, template.encode())


def tokenizer_json(definition: Definition) -> Json:
    model, rules = definition.model, definition.rules
    names = dict(enumerate(model.tokens))
    placed = {token.id: token.content for token in _needing_a_place(definition)}
    vocab = {name: id for id, name in sorted((names | placed).items()) if name is not None}
    added = [
        {"id": token.id, **_flags(token), **({ADDED_ONLY: True} if token.id in placed else {})}
        for token in rules.added
    ]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added,
        "normalizer": _chain("normalizers", [_normalizer(step) for step in rules.normalizers]),
        "pre_tokenizer": _chain(
            "pretokenizers", [_pre_tokenizer(step) for step in rules.pre_tokenizers]
        ),
        "post_processor": _processor(
            rules.post_processor, names | {t.id: t.content for t in rules.added}
        ),
        "decoder": _decoder(rules.decoding),
        "model": model_json(model, vocab),
    }


def _needing_a_place(definition: Definition) -> list[AddedToken]:
    """The added tokens that keep their ids only as entries of the vocabulary."""
    ids, tokens = definition.model.ids, definition.model.tokens
    outside = [token for token in definition.rules.added if ids.get(token.content) != token.id]
    for token in outside:
        if token.content in ids or (token.id < len(tokens) and tokens[token.id] is not None):
            raise UnsupportedError(
                f"a {TOKENIZER} cannot hold the added token {shown(token.content)}: "
                f"the vocabulary has another token with its text or its id {token.id}"
            )
    in_turn = all(token.id == id for id, token in enumerate(outside, len(ids)))
    return [] if in_turn else outside


def _flags(token: AddedToken) -> Json:
    return {"content": token.content, **{flag: getattr(token, flag) for flag in FLAGS}}


def _chain(members: str, steps: list[Json]) -> Json | None:
    return {"type": "Sequence", members: steps} if len(steps) > 1 else next(iter(steps), None)


def _pattern(pattern: str, is_regex: bool) -> Json:
    return {"pattern": {"Regex" if is_regex else "String": pattern}}


def _byte_level(prefix_space: bool, *, use_regex: bool = True) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _normalizer(step: Normalizer) -> Json:
    match step:
        case UnicodeForm(form):
            return {"type": form}
        case Strip(left, right):
            return {"type": "Strip", "strip_left": left, "strip_right": right}
        case Prepend(text):
            return {"type": "Prepend", "prepend": text}
        case Replace(pattern, content, is_regex):
            return {"type": "Replace", **_pattern(pattern, is_regex), "content": content}
    return {"type": type(step).__name__}


def _pre_tokenizer(step: PreTokenizer) -> Json:
    match step:
        case Split(pattern, behavior, invert, is_regex):
            options: Json = {"behavior": behavior, "invert": invert}
            return {"type": "Split", **_pattern(pattern, is_regex), **options}
        case Digits(individual):
            return {"type": "Digits", "individual_digits": individual}
        case Punctuation(behavior):
            return {"type": "Punctuation", "behavior": behavior}
        case ByteLevel(add_prefix_space, use_regex):
            return _byte_level(add_prefix_space, use_regex=use_regex)
        case Metaspace(mark, scheme, split):
            options = {"replacement": mark, "prepend_scheme": scheme, "split": split}
            return {"type": "Metaspace", **options}


def _processor(post_processor: PostProcessor, names: Mapping[int, str | None]) -> Json | None:
    """A template is always written: transformers makes up its own for a file that has none."""

    def item(part: int | str, type_id: int) -> Json:
        if isinstance(part, str):
            return {"Sequence": {"id": part, "type_id": type_id}}
        return {"SpecialToken": {"id": names[part], "type_id": type_id}}

    single: list[int | str] = [*post_processor.prefix, "A", *post_processor.suffix]
    ids = [
        part
        for part in (*single, *(part for part, _ in post_processor.pair))
        if isinstance(part, int)
    ]
    template = {
        "type": "TemplateProcessing",
        "single": [item(part, 0) for part in single],
        "pair": [item(*entry) for entry in post_processor.pair],
        "special_tokens": {
            names[id]: {"id": names[id], "ids": [id], "tokens": [names[id]]} for id in ids
        },
    }
    trims = (
        [_byte_level(post_processor.trim_keeps_prefix_space)] if post_processor.trim_offsets else []
    )
    return _chain("processors", [*trims, template])


def _decoder(decoding: Decoding) -> Json | None:
    steps: list[Json] = []
    if decoding.space_mark:
        steps.append({"type": "Replace", **_pattern(decoding.space_mark, False), "content": " "})
    if decoding.byte_tokens:
        steps.append({"type": "ByteFallback"})
    steps.append(_byte_level(True) if decoding.byte_level else {"type": "Fuse"})
    if decoding.strip_first_space:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return _chain("decoders", steps)


def _named_tokens(definition: Definition) -> dict[str, str]:
    """BOS, EOS and the like, if they are added tokens. transformers would add any other."""
    added = {token.id: token.content for token in definition.rules.added}
    named = definition.settings.named_ids.items()
    return {f"{name}_token": added[id] for name, id in named if name in NAMES and id in added}


def _config(definition: Definition, named: Mapping[str, str]) -> Json:
    rules, settings = definition.rules, definition.settings
    contents = {token.content for token in rules.added}

    def is_added(token: object) -> bool:
        text = token.get("content") if isinstance(token, dict) else token
        return isinstance(text, str) and text in contents

    config: Json = {}
    for key, value in settings.config.items():
        if key in TOKEN_LISTS and isinstance(value, list):
            config[key] = list(filter(is_added, value))
        elif key.endswith("_special_tokens") and isinstance(value, dict):
            config[key] = {name: token for name, token in value.items() if is_added(token)}
        elif not (key.endswith("_token") and isinstance(value, str | dict)) or is_added(value):
            config[key] = value
    config.pop("split_special_tokens", None)
    own = {
        "named_ids": {n: id for n, id in settings.named_ids.items() if f"{n}_token" not in named},
        "stop_ids": settings.stop_ids,
        "domains": [{"first_id": id, "name": name} for id, name in settings.domains],
    }
    if any(own.values()):
        config[OWN_KEY] = {"version": OWN_VERSION, **own}
    if settings.max_length is not None:
        config["model_max_length"] = settings.max_length
    byte_levels = [step for step in rules.pre_tokenizers if isinstance(step, ByteLevel)]
    return config | {
        **named,
        "added_tokens_decoder": {str(token.id): _flags(token) for token in rules.added},
        # transformers 4 sets the pre-tokenizer by this key, and by False where it is absent.
        "add_prefix_space": any(step.add_prefix_space for step in byte_levels),
        "clean_up_tokenization_spaces": False,
        "tokenizer_class": "PreTrainedTokenizerFast",
    }


def _template_files(templates: Mapping[str, str], folder: Path) -> dict[Path, str]:
    files = {}
    for name, template in templates.items():
        if not re.fullmatch(r"\w[\w .-]{0,99}", name):
            raise UnsupportedError(f"the chat template {shown(name)} cannot name a file; rename it")
        relative = f"{MORE_TEMPLATES}/{name}.jinja"
        files[folder / (TEMPLATE if name == "default" else relative)] = template
    return files
