"""The names of GGUF's tokenizer keys, and reading the ones that every reader needs."""

from enum import IntEnum
from typing import TypeVar

from lexel._support.validation import validated
from lexel.definition import check_size
from lexel.errors import FormatError
from lexel.formats.gguf.metadata import Metadata

T = TypeVar("T")

GGML = "tokenizer.ggml."
TEMPLATE = "tokenizer.chat_template"
ID_KEYS = {
    "bos": GGML + "bos_token_id",
    "eos": GGML + "eos_token_id",
    "unk": GGML + "unknown_token_id",
    "sep": GGML + "seperator_token_id",  # sic
    "pad": GGML + "padding_token_id",
    "mask": GGML + "mask_token_id",
}
STOP_KEYS = (GGML + "eot_token_id", GGML + "eom_token_id")


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


def value_of(metadata: Metadata, key: str, kind: type[T], default: T) -> T:
    return validated(metadata.get(key, default), kind, key)


def padding_token(id: int) -> str:
    """What converters write for a row of the embedding that no token has."""
    return f"[PAD{id}]"


def listed_tokens(metadata: Metadata) -> list[str]:
    tokens = value_of(metadata, GGML + "tokens", list[str], [])
    if not tokens:
        raise FormatError(
            "the file holds no tokenizer; of a model split into parts, open the first part"
        )
    check_size(len(tokens), max(map(len, map(str.encode, tokens))))
    return tokens


def listed_merges(metadata: Metadata, ids: dict[str, int]) -> tuple[tuple[int, int], ...]:
    pairs = []
    for merge in value_of(metadata, GGML + "merges", list[str], []):
        left, _, right = merge.partition(" ")
        if left not in ids or right not in ids or left + right not in ids:
            raise FormatError(f"the merge {merge[:80]!r} does not join two tokens into a third")
        pairs.append((ids[left], ids[right]))
    # Of a merge that is listed twice, the reference keeps the later.
    return tuple(reversed(dict.fromkeys(reversed(pairs))))


def named_ids(metadata: Metadata, count: int) -> dict[str, int]:
    """Converters write -1 or its unsigned twin for "none", so an id out of range is left out."""
    found = {name: value_of(metadata, key, int, -1) for name, key in ID_KEYS.items()}
    return {name: id for name, id in found.items() if 0 <= id < count}


def chat_templates(metadata: Metadata) -> dict[str, str]:
    keys = [key for key in metadata if f"{key}.".startswith(f"{TEMPLATE}.")]
    return {key[len(TEMPLATE) + 1 :] or "default": value_of(metadata, key, str, "") for key in keys}
