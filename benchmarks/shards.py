"""JSONL on disk to shards on disk, beside `encode_batch` alone and datatrove's tokenizer step.

python -m benchmarks.shards [INPUT...] [-t TOKENIZER] [--threads N] [--runs N] [--engine ray]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import lexel
from lexel._support.files import write_bytes
from lexel._support.hardware import usable_cores
from lexel.corpus import open_shards, shard
from lexel.corpus.engines import open_engine
from lexel.corpus.read.scanning import read_documents

SHARED = Path(__file__).resolve().parents[2] / "shared/corpus/train"
DOMAINS = ("english", "code", "math", "finance", "debug", "multilingual")
DATATROVE_BYTES = 10_000_000  # it would take minutes over the whole input


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", help="default: ../shared/corpus/train")
    parser.add_argument("-t", "--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--engine", choices=["local", "ray"], default="local", help="of shard()")
    options = parser.parse_args()
    if not options.inputs and not SHARED.is_dir():
        parser.error("../shared/corpus is absent; name some files to shard")
    inputs = options.inputs or [SHARED / f"{domain}.jsonl.zst" for domain in DOMAINS]
    texts = pa.chunked_array(chunk for array in read_documents(inputs) for chunk in array.chunks)
    tokenizer = lexel.load(options.tokenizer)
    # The cluster is started beforehand, so its start is not timed.
    with TemporaryDirectory() as scratch, open_engine(options.engine, threads=options.threads):
        measure(texts, tokenizer, Path(scratch), options)


def measure(
    texts: pa.ChunkedArray, tokenizer: lexel.Tokenizer, scratch: Path, options: argparse.Namespace
) -> None:
    threads, runs = options.threads, options.runs
    corpus, out = scratch / "corpus.jsonl", scratch / "shards"
    size = write_jsonl(corpus, texts.to_pylist())
    tokenizer.save_pretrained(scratch / "tokenizer")
    command = [sys.executable, "-m", "lexel", "shard", corpus, "--out", out]
    command += ["-t", scratch / "tokenizer/tokenizer.bin", "--threads", str(threads)]

    def encode() -> lexel.Batch:
        return tokenizer.encode_batch(texts, threads=threads, add_special_tokens=False, plain=True)

    write = partial(shard, corpus, out, tokenizer, threads=threads, engine=options.engine)
    entrants: dict[str, Callable[[], object]] = {
        "encode_batch, from memory to memory": encode,
        "lexel shard, with Python's start": lambda: subprocess.run(
            command, check=True, capture_output=True
        ),
        "shard(dedup=True)": partial(write, dedup=True),
        "shard()": partial(write, bos=False),
    }
    speeds = dict.fromkeys(entrants, 0.0)
    for _ in range(runs):
        for name, run in entrants.items():
            shutil.rmtree(out, ignore_errors=True)
            tokenizer.clear_cache()
            speeds[name] = max(speeds[name], size / timed(run))
    shards = open_shards(out)
    assert all(np.array_equal(a[:-1], b) for a, b in zip(shards, encode(), strict=True))

    sample = texts.to_pylist()[:: max(1, size // DATATROVE_BYTES)]
    speeds["datatrove"] = datatrove_speed(sample, tokenizer, scratch, threads)

    tokens, stored = shards.manifest.tokens, sum(file.stat().st_size for file in out.iterdir())
    print(f"{size / 1e6:.0f} MB of JSONL, {len(shards):,} documents, {tokens:,} tokens, ", end="")
    print(f"{stored / 1e6:.0f} MB of shards; {threads} threads, best of {runs}\n")
    print(
        "| work | MB/s | million tokens/s | to encode_batch | to datatrove |\n" + "|---" * 5 + "|"
    )
    alone, peer = next(iter(speeds.values())), speeds["datatrove"]
    for name, speed in speeds.items():
        rates = f"{speed / 1e6:,.1f} | {speed * tokens / size / 1e6:,.1f}"
        print(f"| {name} | {rates} | {speed / alone:.3f} | {speed / peer:.0f} |")


def datatrove_speed(
    texts: list[str], tokenizer: lexel.Tokenizer, scratch: Path, threads: int
) -> float:
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer
    from datatrove.utils.logging import logger

    logger.remove()
    size = write_jsonl(scratch / "sample/sample.jsonl", texts)
    step = DocumentTokenizer(
        str(scratch / "datatrove"),
        tokenizer_name_or_path=str(scratch / "tokenizer/tokenizer.json"),
        eos_token=tokenizer.decode([tokenizer.eos_id]),
        shuffle_documents=False,
    )
    step.tokenizer.encode("Loading is not timed.")
    return size / timed(lambda: step.run(JsonlReader(str(scratch / "sample")).run()))


def write_jsonl(path: Path, texts: Iterable[str]) -> int:
    records = ({"id": str(number), "text": text} for number, text in enumerate(texts))
    write_bytes(path, "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records).encode())
    return path.stat().st_size


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
