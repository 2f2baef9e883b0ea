"""The names of GGUF's tokenizer keys, and what their values mean."""

from enum import IntEnum
from typing import TypeVar

from lexel._support.validation import validated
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
