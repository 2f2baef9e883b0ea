"""OpenAI's published encodings: each one's file, its hash and its special tokens."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

END = "<|endoftext|>"
_HOST = "https://openaipublic.blob.core.windows.net"


@dataclass(frozen=True)
class Published:
    url: str
    sha256: str
    rank_count: int
    special_tokens: Mapping[str, int]


def _fill_in(first_id: int) -> dict[str, int]:
    parts = ("prefix", "middle", "suffix")
    return {f"<|fim_{part}|>": id for id, part in enumerate(parts, first_id)}


_HARMONY = {id: f"<|reserved_{id}|>" for id in range(200_000, 201_088)} | {
    199_998: "<|startoftext|>",
    199_999: END,
    200_002: "<|return|>",
    200_003: "<|constrain|>",
    200_005: "<|channel|>",
    200_006: "<|start|>",
    200_007: "<|end|>",
    200_008: "<|message|>",
    200_012: "<|call|>",
    200_018: "<|endofprompt|>",
}
_P50K = Published(
    f"{_HOST}/encodings/p50k_base.tiktoken",
    "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069",
    50_280,
    {END: 50_256},
)
_O200K = Published(
    f"{_HOST}/encodings/o200k_base.tiktoken",
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    199_998,
    {END: 199_999, "<|endofprompt|>": 200_018},
)

# Each name is also that of its pattern.
ENCODINGS = {
    "gpt2": Published(
        f"{_HOST}/gpt-2/encodings/main/encoder.json",
        "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
        50_256,
        {END: 50_256},
    ),
    "r50k_base": Published(
        f"{_HOST}/encodings/r50k_base.tiktoken",
        "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
        50_256,
        {END: 50_256},
    ),
    "p50k_base": _P50K,
    "p50k_edit": replace(_P50K, special_tokens={END: 50_256, **_fill_in(50_281)}),
    "cl100k_base": Published(
        f"{_HOST}/encodings/cl100k_base.tiktoken",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
        100_256,
        {END: 100_257, **_fill_in(100_258), "<|endofprompt|>": 100_276},
    ),
    "o200k_base": _O200K,
    "o200k_harmony": replace(_O200K, special_tokens={text: id for id, text in _HARMONY.items()}),
}
# Second texts for an id, which a `Definition` has no place for.
ALIASES = {"o200k_harmony": {"<|reserved_200018|>": 200_018}}
