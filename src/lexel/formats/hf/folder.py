"""The files of a Hugging Face folder, by name."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from lexel._support.files import explained, find

# Picks the files to fetch from all that a repository has.
Choose = Callable[[Sequence[str]], Sequence[str]]

TOKENIZER, COMPILED = "tokenizer.json", "tokenizer.bin"
# What tokenizer.json holds while a save replaces the files beside it. No library loads it.
UNFINISHED = b"An unfinished save by Lexel left this. The whole tokenizer is in tokenizer.bin.\n"
VOCAB, MERGES, ADDED = "vocab.json", "merges.txt", "added_tokens.json"  # in older folders

# Other libraries' files, which count only in a folder without a tokenizer.json.
TEKKEN, KIMI, WORDPIECE = "tekken.json", "tiktoken.model", "vocab.txt"
SENTENCEPIECE: tuple[str, ...] = (
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
)
SENTENCEPIECE += tuple(f"tokenizer.model.v{n}" for n in ("7", "7m1", "3", "2", "1"))

# The ways to hold a vocabulary, in the order in which the registry tries them.
_WAYS = ((TOKENIZER,), (VOCAB, MERGES), *((n,) for n in (TEKKEN, *SENTENCEPIECE, KIMI, WORDPIECE)))
VOCABULARY_FILES = frozenset(name for way in _WAYS for name in way)
# In place of tokenizer.json, for that version of transformers and later, if the config lists it.
VERSIONED = re.compile(r"tokenizer\.(\d{1,9}(?:\.\d{1,9})*)\.json")

CONFIG = "tokenizer_config.json"
TOKEN_MAP = "special_tokens_map.json"
TEMPLATE = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
MORE_TEMPLATES = "additional_chat_templates"
GENERATION = "generation_config.json"
MODEL_CONFIG = "config.json"
_SETTINGS = (CONFIG, TOKEN_MAP, TEMPLATE, TEMPLATE_JSON, GENERATION, MODEL_CONFIG)


def tokenizer_files(names: Sequence[str], subfolder: str = "") -> list[str]:
    """Of a repository's files, one vocabulary's and the settings. None, without a vocabulary."""
    start = f"{subfolder.strip('/')}/".lstrip("/")
    inside = {name.removeprefix(start) for name in names if name.startswith(start)}
    if not (way := next((way for way in _WAYS if inside.issuperset(way)), None)):
        return []
    others = re.compile(rf"{VERSIONED.pattern}|{MORE_TEMPLATES}/[^/]+\.jinja")
    wanted = inside & {*way, ADDED, *_SETTINGS} | set(filter(others.fullmatch, inside))
    return [start + name for name in sorted(wanted)]


def source_files(path: Path) -> list[Path]:
    """Every file that may be opened to read the tokenizer at `path`."""
    found = [merges_beside(path), *(find(path.parent, name) for name in (ADDED, *_SETTINGS))]
    return [path, *filter(None, found), *more_templates(path.parent), *versioned(path.parent)]


def versioned(folder: Path) -> list[Path]:
    return [path for path in folder.glob("tokenizer.*.json") if VERSIONED.fullmatch(path.name)]


def merges_beside(path: Path) -> Path | None:
    """The `merges.txt` that goes with `path`, if that is an older folder's `vocab.json`."""
    return find(path.parent, MERGES) if path.name.lower() == VOCAB else None


def more_templates(folder: Path) -> list[Path]:
    if not (folder / MORE_TEMPLATES).is_dir():
        return []
    with explained(folder / MORE_TEMPLATES):
        paths = sorted((folder / MORE_TEMPLATES).iterdir())
    return [path for path in paths if path.suffix.lower() == ".jinja" and path.name[0] != "."]
