"""JSONL on disk to shards on disk, beside `encode_batch` alone and datatrove's tokenizer step.

python -m benchmarks.shards [INPUT...] [-t TOKENIZER] [--threads N] [--runs N] [--engine ray]

With --readers: Lexel's JSONL and CSV readers beside PyArrow's, on sound files and on bad records.
"""

import argparse
import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

import lexel
from lexel._support.files import write_bytes
from lexel._support.hardware import usable_cores
from lexel.corpus import open_shards, shard
from lexel.corpus.engines import open_engine
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import UNIT_BYTES, read_documents, scan

SHARED = Path(__file__).resolve().parents[2] / "shared/corpus/train"
DOMAINS = ("english", "code", "math", "finance", "debug", "multilingual")
DATATROVE_BYTES = 10_000_000  # it would take minutes over the whole input
READER_BYTES = 50_000_000
SHORT_CHARACTERS = 200

# Each odd record is put between two sound ones, where it starts on line 4.
SURROUNDINGS = {
    ".jsonl": b'{"text": "first"}\n\n\n%s\n{"text": "last"}\n',
    ".csv": b'id,text\n1,"first\nof two lines"\n%s\n3,last\n',
}
ODD_RECORDS = [
    (".jsonl", "cut short", b'{"text": "cut'),
    (".jsonl", "no such field", b'{"body": "b"}'),
    (".jsonl", "not UTF-8", b'{"text": "\xff"}'),
    (".jsonl", "two on one line", b'{"text": "a"} {"text": "b"}'),
    (".jsonl", "a lone surrogate", rb'{"text": "a\ud800"}'),
    (".jsonl", "20 MB long", b'{"text": "%s"}' % (b"x" * 20_000_000)),
    (".csv", "a cell too many", b"2,a,b"),
    (".csv", "a stray quote", b'2,"a"b'),
    (".csv", "an unclosed quote", b'2,"open'),
    (".csv", "not UTF-8", b"2,\xff"),
    (".csv", "20 MB long", b"2," + b"x" * 20_000_000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", help="default: ../shared/corpus/train")
    parser.add_argument("-t", "--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--engine", choices=["local", "ray"], default="local", help="of shard()")
    parser.add_argument("--readers", action="store_true", help="compare with PyArrow's readers")
    options = parser.parse_args()
    if not options.inputs and not SHARED.is_dir():
        parser.error("../shared/corpus is absent; name some files to shard")
    inputs = options.inputs or [SHARED / f"{domain}.jsonl.zst" for domain in DOMAINS]
    texts = pa.chunked_array(chunk for array in read_documents(inputs) for chunk in array.chunks)
    if options.readers:
        with TemporaryDirectory() as scratch:
            compare_reading_speeds(texts, Path(scratch), options.runs)
            compare_odd_records(Path(scratch))
        return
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


def compare_reading_speeds(texts: pa.ChunkedArray, scratch: Path, runs: int) -> None:
    """The two readers take turns on one thread, and the processor's time is counted."""
    whole = texts.to_pylist()[:: max(1, texts.nbytes // READER_BYTES)]
    step = SHORT_CHARACTERS
    pieces = (text[at : at + step] for text in whole for at in range(0, len(text), step))
    short = list(filter(str.strip, pieces))
    print(f"MB/s of CPU time; medians of {runs} paired runs\n")
    print("| file | MB | Lexel | PyArrow | Lexel to PyArrow |\n" + "|---" * 5 + "|")
    for suffix, write in {".jsonl": write_jsonl, ".csv": write_csv}.items():
        for name, documents in {"whole documents": whole, f"{step} characters": short}.items():
            megabytes = write(path := scratch / f"corpus{suffix}", documents) / 1e6
            readers = [partial(read, path) for read in (read_with_lexel, read_with_pyarrow)]
            for read in readers:
                assert read()[0].to_pylist() == documents
            pairs = [[timed(read, time.process_time) for read in readers] for _ in range(runs)]
            ours, theirs = (megabytes / statistics.median(s) for s in zip(*pairs, strict=True))
            ratio = statistics.median(b / a for a, b in pairs)
            speeds = f"{ours:,.0f} | {theirs:,.0f} | {ratio:.2f}"
            print(f"| {suffix}, {name} | {megabytes:.0f} | {speeds} |")


def compare_odd_records(scratch: Path) -> None:
    print("\n| the second of three records, on line 4 | Lexel | PyArrow |\n" + "|---" * 3 + "|")
    for suffix, name, record in ODD_RECORDS:
        write_bytes(path := scratch / f"odd{suffix}", SURROUNDINGS[suffix] % record)
        print(f"| {suffix}, {name} | {outcome(read_with_lexel, path)} | ", end="")
        print(f"{outcome(read_with_pyarrow, path)} |")


def outcome(read: Callable[[Path], tuple[pa.ChunkedArray, list[str]]], path: Path) -> str:
    try:
        texts, skipped = read(path)
    except pa.ArrowException as error:
        return f"stops: {error!s:.80}"
    heads = [text and text[:12] for text in texts.cast(pa.large_binary()).to_pylist()]
    return f"reads {heads}" + "".join(f", skips {place}" for place in skipped)


def read_with_lexel(path: Path) -> tuple[pa.ChunkedArray, list[str]]:
    """The texts, and the places of the records that were skipped."""
    units = list(scan(lambda texts: texts.chunks, find_sources(path), skip_bad=True))
    texts = pa.chunked_array(chunk for unit in units for chunk in unit.result)
    return texts, [f"line {bad.line}" for unit in units for bad in unit.bad]


def read_with_pyarrow(path: Path) -> tuple[pa.ChunkedArray, list[str]]:
    """The same, with PyArrow told to take only the text, in blocks of the size that Lexel uses."""
    blocks = {"use_threads": False, "block_size": UNIT_BYTES}
    schema, skipped = pa.schema({"text": pa.large_string()}), []

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(f"row {row.number}")
        return "skip"

    if path.suffix == ".csv":
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(**blocks),
            pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=skip),
            pyarrow.csv.ConvertOptions(include_columns=["text"], column_types=schema),
        )
    else:
        parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
        table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(**blocks), parsing)
    return table["text"], skipped


def write_csv(path: Path, texts: Iterable[str]) -> int:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("id", "text"), *enumerate(texts)])
    return path.stat().st_size


def write_jsonl(path: Path, texts: Iterable[str]) -> int:
    records = ({"id": str(number), "text": text} for number, text in enumerate(texts))
    write_bytes(path, "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records).encode())
    return path.stat().st_size


def timed(run: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    run()
    return clock() - start


if __name__ == "__main__":
    main()
