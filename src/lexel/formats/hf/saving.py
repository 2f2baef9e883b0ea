"""Saving a folder so that, wherever the save is killed, no reader takes a mix for a tokenizer."""

from collections.abc import Mapping
from pathlib import Path

from lexel._support.files import explained, find, locked, remove_partials, write_in_order
from lexel.definition import Definition
from lexel.formats.hf import folder as names
from lexel.formats.hf.config import settings_files
from lexel.formats.hf.tokenizer_json import tokenizer_file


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
    tokenizer, settings = tokenizer_file(definition), settings_files(definition, folder)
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
