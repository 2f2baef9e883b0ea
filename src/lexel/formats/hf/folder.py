"""The files of a Hugging Face folder, by name."""

from pathlib import Path

from lexel._support.files import explained, find

TOKENIZER = "tokenizer.json"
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
FALLBACKS = (TEKKEN, *SENTENCEPIECE, KIMI, WORDPIECE)

CONFIG = "tokenizer_config.json"
TOKEN_MAP = "special_tokens_map.json"
TEMPLATE = "chat_template.jinja"
TEMPLATE_JSON = "chat_template.json"
MORE_TEMPLATES = "additional_chat_templates"
GENERATION = "generation_config.json"
MODEL_CONFIG = "config.json"
_SETTINGS = (CONFIG, TOKEN_MAP, TEMPLATE, TEMPLATE_JSON, GENERATION, MODEL_CONFIG)

HUB_FILES = (TOKENIZER, VOCAB, MERGES, ADDED, *FALLBACKS, *_SETTINGS, f"{MORE_TEMPLATES}/*.jinja")


def source_files(path: Path) -> list[Path]:
    """Every file that may be opened to read the tokenizer at `path`."""
    found = [merges_beside(path), *(find(path.parent, name) for name in (ADDED, *_SETTINGS))]
    return [path, *filter(None, found), *more_templates(path.parent)]


def merges_beside(path: Path) -> Path | None:
    """The `merges.txt` that goes with `path`, if that is an older folder's `vocab.json`."""
    return find(path.parent, MERGES) if path.name.lower() == VOCAB else None


def more_templates(folder: Path) -> list[Path]:
    if not (folder / MORE_TEMPLATES).is_dir():
        return []
    with explained(folder / MORE_TEMPLATES):
        paths = sorted((folder / MORE_TEMPLATES).iterdir())
    return [path for path in paths if path.suffix.lower() == ".jinja" and path.name[0] != "."]
