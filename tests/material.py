"""Where the tests' real vocabularies and text come from."""

import json
from functools import cache
from pathlib import Path

import pytest

from lexel.formats.resolver import resolve

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROOT = Path(__file__).resolve().parent.parent

_TOKENIZER_FILES = ["tokenizer*", "special_tokens_map.json", "added_tokens.json", "*.jinja"]
_TOKENIZER_FILES += ["vocab.json", "merges.txt", "config.json", "generation_config.json"]
_TOKENIZER_FILES += ["vocab.txt", "spiece.model", "sentencepiece.bpe.model"]


@cache
def hub_folder(model):
    """A hub model's tokenizer files."""
    return resolve(model, _TOKENIZER_FILES)


def shared(name):
    """A path in the folder of third-party test material beside the checkout; skips without it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def corpus_records(domain, part="eval"):
    import pyarrow

    with pyarrow.input_stream(shared(f"corpus/{part}/{domain}.jsonl.zst")) as stream:
        return [json.loads(line) for line in stream.read().splitlines()]


def corpus_texts(domain, part="eval"):
    return [record["text"] for record in corpus_records(domain, part)]
