"""Saving a folder so that, wherever the save is killed, no reader takes a mix for a tokenizer."""

import re
from collections.abc import Mapping
from pathlib import Path

from lexel._support.files import (
    explained,
    find,
    json_bytes,
    locked,
    remove_partials,
    write_in_order,
)
from lexel.definition import ByteLevel, Definition
from lexel.errors import UnsupportedError
from lexel.formats.hf import folder as names
from lexel.formats.hf.config import NAMES, OWN_KEY, OWN_VERSION, TOKEN_LISTS
from lexel.formats.hf.json_node import Json, shown
from lexel.formats.hf.tokenizer_json import tokenizer_file
from lexel.formats.hf.vocab import token_json
from lexel.models.bpe import Bpe

_CLEAN_UP = "clean_up_tokenization_spaces"


def save(
    definition: Definition,
    compiled: bytes,
    folder: Path,
    companions: Mapping[str, bytes | None] | None = None,
) -> None:
    """Write `compiled` as `tokenizer.bin`, and the files that `tokenizers` and transformers load.

    Every reader prefers `tokenizer.json`, so spoiling it shuts the folder while the settings
    change. `tokenizer.bin` is whole by itself and goes first, so the tokenizer is never lost.

    `companions` are files that describe this vocabulary, or None for one that it lacks. Another
    vocabulary's go before anything else changes, and the new ones come while the folder is shut.
    """
    beside = {folder / name: data for name, data in (companions or {}).items()}
    tokenizer, settings = tokenizer_file(definition), _settings_files(definition, folder)
    settings |= {path: data for path, data in beside.items() if data is not None}
    with locked(folder):
        remove_partials(folder, names.TEMPLATE)
        remove_partials(folder / names.MORE_TEMPLATES, r".*\.jinja")
        stale = [path for path in _templates(folder) if path not in settings]
        # When many processes save one tokenizer, the later ones must not shut out its readers.
        is_changed = stale or not _holds(settings)
        shut = [(folder / names.TOKENIZER, names.UNFINISHED)] if is_changed else []
        # The config goes first: the old one may send transformers to an older vocabulary file.
        config, *others = settings.items()
        removals = [(path, None) for path in stale]
        first, last = (folder / names.COMPILED, compiled), (folder / names.TOKENIZER, tokenizer)
        outdated = [(p, None) for p, data in beside.items() if not (data and _holds({p: data}))]
        write_in_order([*outdated, first, *shut, config, *removals, *others, last])


def _templates(folder: Path) -> list[Path]:
    found = (find(folder, name) for name in (names.TEMPLATE, names.TEMPLATE_JSON))
    return [*filter(None, found), *names.more_templates(folder)]


def _holds(files: Mapping[Path, bytes]) -> bool:
    for path, data in files.items():
        with explained(path, "write"):
            if not path.exists() or path.stat().st_size != len(data) or path.read_bytes() != data:
                return False
    return True


def _settings_files(definition: Definition, folder: Path) -> dict[Path, bytes]:
    """What to write beside a `tokenizer.json`, starting with the config."""
    templates = _template_files(definition.settings.chat_templates, folder)
    # BOS, EOS and the like are named only if they are added tokens: transformers would add others.
    added = {token.id: token.content for token in definition.rules.added}
    ids = definition.settings.named_ids.items()
    named = {f"{name}_token": added[id] for name, id in ids if name in NAMES and id in added}
    return {
        folder / names.CONFIG: json_bytes(_config_json(definition, named)),
        folder / names.TOKEN_MAP: json_bytes(named),
        **{path: template.encode() for path, template in templates.items()},
    }


def _config_json(definition: Definition, named: Mapping[str, str]) -> Json:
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
    # Under its usual key alone, a token that is not special would become so when it is read.
    usual = {n for n, id in settings.named_ids.items() if n in NAMES and id in rules.special_ids}
    own = {
        "named_ids": {name: id for name, id in settings.named_ids.items() if name not in usual},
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
        "added_tokens_decoder": {str(token.id): token_json(token) for token in rules.added},
        # transformers 4 sets the pre-tokenizer by this key, and by False where it is absent.
        "add_prefix_space": any(step.add_prefix_space for step in byte_levels),
        # It would damage BPE's text, in transformers 4.
        _CLEAN_UP: bool(config.get(_CLEAN_UP)) and not isinstance(definition.model, Bpe),
        "tokenizer_class": "PreTrainedTokenizerFast",
    }


def _template_files(templates: Mapping[str, str], folder: Path) -> dict[Path, str]:
    found = {}
    for name, template in templates.items():
        if not re.fullmatch(r"\w[\w .-]{0,99}", name):
            raise UnsupportedError(f"the chat template {shown(name)} cannot name a file; rename it")
        relative = f"{names.MORE_TEMPLATES}/{name}.jinja"
        found[folder / (names.TEMPLATE if name == "default" else relative)] = template
    return found
