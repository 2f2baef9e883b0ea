"""Ranks for tests: a real vocabulary's, or random ones in no order that training would give."""

import base64
import json
import random
from functools import cache
from unittest import mock

from tiktoken_ext import openai_public

from lexel.models.spelling import unspell
from tests.material import SMOLLM3, hub_folder


@cache
def real_ranks(count=12_000):
    """The first ranks of Llama 3, which are also those of cl100k_base."""
    vocabulary = json.loads((hub_folder(SMOLLM3) / "tokenizer.json").read_text())["model"]["vocab"]
    return {unspell(token): id for token, id in vocabulary.items() if id < count}


def random_ranks(seed):
    rng = random.Random(seed)
    words = {bytes(rng.choices(b"ab ", k=rng.randint(2, 6))) for _ in range(80)}
    tokens = [bytes([byte]) for byte in range(256)] + sorted(words)
    return dict(zip(tokens, rng.sample(range(400), len(tokens)), strict=True))


def published(name):
    """The arguments of one of tiktoken's encodings, without the download."""
    with mock.patch.object(openai_public, "load_tiktoken_bpe", return_value={}):
        return openai_public.ENCODING_CONSTRUCTORS[name]()


def write_ranks(path, ranks):
    path.write_bytes(b"".join(b"%s %d\n" % (base64.b64encode(t), id) for t, id in ranks.items()))
    return path
