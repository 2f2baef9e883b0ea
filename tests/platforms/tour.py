"""A user's first hour, for a Python that has only Lexel's required dependencies.

It runs in a folder that `conftest.py` fills, and ends with "done" if all went well.
"""

import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import lexel
from lexel import _kernel


def command(*arguments):
    program = [sys.executable, "-m", "lexel", *arguments]
    done = subprocess.run(program, input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def encode_on_every_instruction_set(name, texts, expected):
    for instruction_set in _kernel.INSTRUCTION_SETS:
        os.environ["LEXEL_ISA"] = instruction_set
        tok = lexel.load(name)
        assert list(map(tok.encode, texts)) == expected, (name, instruction_set)
        assert tok.encode_batch(pa.array(texts * 20), threads=2).tolist() == expected * 20
    del os.environ["LEXEL_ISA"]
    assert tok.decode(np.array(expected[0])) == tok.decode(expected[0])
    assert pickle.loads(pickle.dumps(tok)).encode_with_offsets(texts[0])[0] == expected[0]


def save_over_a_file_in_use():
    lexel.load().save_pretrained("saved")
    tok = lexel.load("saved/tokenizer.bin")
    lexel.load("bert").save_pretrained("saved")
    assert tok.encode("2024") == [2280]
    assert lexel.load("saved/tokenizer.bin").fingerprint == lexel.load("bert").fingerprint


def shard(texts):
    Path("corpus").mkdir()
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    Path("corpus/a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pyarrow.parquet.write_table(pa.table({"text": texts}), "corpus/b.parquet")
    command("shard", "corpus", "--out", "shards", "-t", "lexel-52k")
    shards, tok = lexel.corpus.open_shards("shards"), lexel.load()
    assert [row.tolist()[:-1] for row in shards] == list(map(tok.encode, texts)) * 2


def main():
    cases = json.loads(Path("cases.json").read_bytes())
    assert list(_kernel.INSTRUCTION_SETS) == cases["instruction_sets"]
    for name, expected in cases["ids"].items():
        encode_on_every_instruction_set(name, cases["texts"], expected)
    save_over_a_file_in_use()
    chat = lexel.chat.Chat(lexel.load("smollm2"))
    assert chat.encode([{"role": "user", "content": "Hi"}]).ids[0] == 1
    shard(cases["texts"])
    extended = lexel.train.extend(lexel.load("smollm2"), "corpus", "extended", add=2)
    assert extended.vocab_size == lexel.load("smollm2").vocab_size + 2
    assert command("encode", "--text", "2024").split() == ["2280"]
    print("done")


if __name__ == "__main__":
    main()
