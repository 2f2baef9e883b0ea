"""Small corpora, and ways to look at what was made of them."""

import gzip
import json
import random
import subprocess
import sys

import fsspec
import pyarrow as pa
import pytest

from lexel.corpus import shard
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import scan

TEXTS = [
    "Hello, world!",
    'She said "a, b";\n\nthen left.\t\\',
    "caf\xe9 \u0939\u0948\u0964 \U0001f98a",
    "<|im_end|> stays <think>text",
    "  spaces  ",
    "007",
]
_WORDS = ["the", "quick", "fox", "\n", "d\xe9j\xe0", "12345", '"so"', "a,b", "\u4e16\u754c", "x="]


def prose(count, words=30, seed=0):
    rng = random.Random(seed)
    return [f"{n} " + " ".join(rng.choices(_WORDS, k=rng.randrange(words))) for n in range(count)]


def jsonl(texts, field="text"):
    lines = (json.dumps({"id": n, field: t}, ensure_ascii=n % 2 == 0) for n, t in enumerate(texts))
    return "".join(line + "\n" for line in lines).encode()


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def read(inputs, *, read_as=None, **options):
    """The documents, and the (line, reason) of each record that was skipped."""
    units = list(scan(lambda texts: texts, find_sources(inputs, read_as=read_as), **options))
    texts = [text for unit in units for text in unit.result.to_pylist()]
    return texts, [(bad.line, bad.reason) for unit in units for bad in unit.bad]


def files_of(folder):
    """Each name in `folder`, hidden or not, with its bytes."""
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def lexel_command(*arguments):
    return [sys.executable, "-m", "lexel", *map(str, arguments)]


def run_lexel(*arguments, **options):
    return subprocess.run(lexel_command(*arguments), capture_output=True, text=True, **options)


def mixed_corpus(folder, documents=60):
    """Files of each way of reading, with duplicates across them and a bad record in two."""
    texts = [jsonl(prose(documents, seed=seed)) for seed in range(3)]
    saved(folder / "a.jsonl.gz", gzip.compress(texts[0] + b"bad\n"))
    saved(folder / "b.jsonl.zst", pa.compress(texts[1] + texts[0], "zstd", asbytes=True))
    saved(folder / "c.jsonl", b"bad\n" + texts[2])
    saved(folder / "d.txt", b"the end")
    return folder


def files_at(url):
    """As `files_of`, for a URL."""
    system, root = fsspec.url_to_fs(url, use_listings_cache=False)
    return {name[len(root) + 1 :]: system.cat_file(name) for name in system.find(root)}


def interrupt():
    raise KeyboardInterrupt


def halfway(action):
    return lambda progress: progress.bytes_done > progress.bytes_total / 2 and action()


def stop_halfway(*arguments, **options):
    with pytest.raises(KeyboardInterrupt):
        shard(*arguments, progress=halfway(interrupt), **options)
