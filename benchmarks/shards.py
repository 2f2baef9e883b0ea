"""Compressed JSONL on disk to ids on disk, beside the peers' file readers and datatrove.

python -m benchmarks.shards [INPUT...] [-t TOKENIZER] [--cores N...] [--runs N]

With --driver: what the machine that runs the command spends on each GB, with Ray.
With --readers: Lexel's JSONL and CSV readers beside PyArrow's, on sound files and on bad records.
"""

import argparse
import csv
import json
import os
import pickle
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
from zlib_ng import gzip_ng

import lexel
from benchmarks.material import read_documents
from benchmarks.shard_entrants import SEPARATOR
from lexel._support.files import write_bytes
from lexel._support.hardware import usable_cores
from lexel.corpus import open_shards, shard
from lexel.corpus.engines import open_engine
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import UNIT_BYTES, scan
from lexel.tokenizer import runtime_of

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared/corpus"
DOMAINS = ("english", "code", "math", "finance", "debug")
FILES = 8
CODECS = ("zst", "gz")
ENTRANTS = ("lexel", "gigatoken", "gigatoken_to_memory", "fastokens", "tokie", "datatrove")
FAR_BEHIND = ("tokie", "datatrove")  # so one run is enough
DATATROVE_BYTES = 30_000_000  # it would take minutes over the whole input
DRIVER_BYTES = 2_000_000_000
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
    parser.add_argument("inputs", nargs="*", help="default: wide and other in ../shared/corpus")
    parser.add_argument("-t", "--tokenizer", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--cores", type=int, nargs="+", default=sorted({1, usable_cores()}))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=ENTRANTS[1:], default=ENTRANTS[1:])
    parser.add_argument("--driver", action="store_true", help="measure the driver of a Ray run")
    parser.add_argument("--readers", action="store_true", help="compare with PyArrow's readers")
    options = parser.parse_args()
    if not options.inputs and not SHARED.is_dir():
        parser.error("../shared/corpus is absent; name some files to shard")
    usual = [SHARED / part / f"{name}.jsonl.zst" for part in ("wide", "other") for name in DOMAINS]
    arrays = read_documents(options.inputs or usual)
    texts = pa.chunked_array(chunk for array in arrays for chunk in array.chunks)
    with TemporaryDirectory() as scratch:
        if options.readers:
            compare_reading_speeds(texts, Path(scratch), options.runs)
            compare_odd_records(Path(scratch))
        elif options.driver:
            measure_driver(texts.to_pylist(), lexel.load(options.tokenizer), Path(scratch))
        else:
            race(texts.to_pylist(), lexel.load(options.tokenizer), Path(scratch), options)


def race(
    texts: list[str], tokenizer: lexel.Tokenizer, scratch: Path, options: argparse.Namespace
) -> None:
    # The peers would take a marker in a text for its token, and tokie drops an empty document.
    markers = [token.content for token in runtime_of(tokenizer).rules.added]
    starts = {marker[:2] for marker in markers}
    suspects = (text for text in texts if any(start in text for start in starts))
    left_out = {"", *(text for text in suspects if any(marker in text for marker in markers))}
    texts = [text for text in texts if text not in left_out]
    tokenizer.save_pretrained(scratch / "tokenizer")
    sizes = {"whole": write_files(scratch / "whole", texts)}
    sets = {"whole": texts, "sample": texts[:: max(1, sizes["whole"] // DATATROVE_BYTES)]}
    sizes["sample"] = write_files(scratch / "sample", sets["sample"])
    write_files(scratch / "first", ["Loading is not timed."] * FILES)
    ids = {name: tokenizer.encode_batch(sets[name], add_special_tokens=False) for name in sets}

    heats = [(codec, cores) for codec in CODECS for cores in options.cores]
    speeds: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    names, wrong = ["lexel", *options.only], set()
    for run in range(options.runs):
        for codec, cores in heats:
            for name in names[run % len(names) :] + names[: run % len(names)]:
                if name not in FAR_BEHIND or not run:
                    which = "sample" if name == "datatrove" else "whole"
                    seconds = run_entrant(name, scratch, which, codec, cores)
                    speeds[name, codec, cores].append(sizes[which] / seconds / 1e6)
                    if not has_ids(name, scratch / "out", ids[which]):
                        wrong.add(name)

    facts = f"{sizes['whole'] / 1e6:.0f} MB of JSONL in {FILES} files, {len(texts):,} documents"
    print(f"{facts}, {len(ids['whole'].ids):,} tokens; datatrove: {sizes['sample'] / 1e6:.0f} MB")
    print(f"MB/s, then Lexel's lead in the same run: median (least to most) of {options.runs}\n")
    print("| | " + " | ".join(f".{codec}, cores: {cores}" for codec, cores in heats) + " |")
    print("|---" * (len(heats) + 1) + "|")
    for name in names:
        cells = [
            spread(speeds[name, *heat], ".1f" if name == "datatrove" else ".0f") for heat in heats
        ]
        print(f"| {name}{', with other ids' * (name in wrong)} | {' | '.join(cells)} |")
    for name in names[1:]:
        pairs = (zip(speeds["lexel", *heat], speeds[name, *heat], strict=False) for heat in heats)
        cells = [spread([ours / theirs for ours, theirs in some], ".2f") for some in pairs]
        print(f"| lead over {name} | {' | '.join(cells)} |")
    if wrong & {"lexel", "datatrove"}:
        sys.exit("Lexel's ids are not those of encode_batch, or of the reference in datatrove")


def write_files(folder: Path, texts: list[str]) -> int:
    """Save `texts` in each form, as files of about equal size. Gives the bytes of JSONL."""
    ends, size = np.cumsum([len(text) for text in texts]), 0
    cuts = ends.searchsorted(np.linspace(0, ends[-1], FILES + 1), "right")
    for number in range(FILES):
        some = texts[cuts[number] : cuts[number + 1]]
        size += write_jsonl(plain := folder / "plain.jsonl", some)
        data = plain.read_bytes()
        zstd = pa.Codec("zstd", 3).compress(data, asbytes=True)  # both at their tools' usual level
        write_bytes(folder / f"zst/{number}.jsonl.zst", zstd)
        write_bytes(folder / f"gz/{number}.jsonl.gz", gzip_ng.compress(data, 6))
        write_bytes(folder / f"text/{number}.txt", SEPARATOR.join(map(str.encode, some)))
    return size


def run_entrant(name: str, scratch: Path, which: str, codec: str, cores: int) -> float:
    is_peer = name not in ("lexel", "datatrove")
    command = [ROOT / ".venv-peers/bin/python" if is_peer else sys.executable, "-m"]
    command += ["benchmarks.shard_entrants", name, scratch / "tokenizer", str(cores)]
    for inputs, out in ("first", "first-out"), (which, "out"):
        shutil.rmtree(scratch / out, ignore_errors=True)
        command += [scratch / inputs / ("text" if name == "tokie" else codec), scratch / out]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # NumPy's idle threads would spin
    return float(subprocess.check_output(command, cwd=ROOT, env=environment))


def has_ids(name: str, out: Path, expected: lexel.Batch) -> bool:
    if name == "lexel":
        rows = zip(open_shards(out), expected, strict=True)
        return all(np.array_equal(found[:-1], row) for found, row in rows)
    if name == "gigatoken_to_memory":  # the same call is checked with its output written
        return True
    return any(np.array_equal(np.fromfile(out / "ids", t), expected.ids) for t in ("<u4", "<u2"))


def spread(figures: list[float], style: str) -> str:
    extremes = f" ({min(figures):{style}} to {max(figures):{style}})"
    return f"{statistics.median(figures):{style}}" + extremes * (len(figures) > 1)


def measure_driver(texts: list[str], tokenizer: lexel.Tokenizer, scratch: Path) -> None:
    """Count this process alone. Ray's own servers, and the workers, are other processes."""
    from lexel.corpus.engines import ray

    size = write_files(scratch, texts)
    copies = max(1, round(DRIVER_BYTES / size))
    gigabytes, fetch, received = copies * size / 1e9, ray._result, []

    def counted(future: object) -> object:
        result, buffers = fetch(future), []
        pickled = pickle.dumps(result, 5, buffer_callback=buffers.append)  # which copies no array
        received.append(len(pickled) + sum(buffer.raw().nbytes for buffer in buffers))
        return result

    def counters() -> np.ndarray:
        io = psutil.Process().io_counters()
        sizes = np.array([sum(received), io.read_chars, io.write_chars]) / 1e6
        return np.array([time.perf_counter(), time.process_time(), *sizes])

    print(f"For each of {gigabytes:.1f} GB of JSONL in {copies * FILES} .zst files\n")
    print("| the folder | seconds | CPU seconds | MB of results | MB read | MB written |")
    print("|---" * 6 + "|")
    unshared = patch.object(ray.RayEngine, "everywhere", return_value=[None])
    with open_engine("ray"), patch.object(ray, "_result", counted):
        shard(scratch / "zst", scratch / "first", tokenizer, engine="ray")  # starts the workers
        for name, setting in {"shared": nullcontext(), "on the driver alone": unshared}.items():
            with setting:
                before = counters()
                manifest = shard(
                    [scratch / "zst"] * copies, scratch / name, tokenizer, engine="ray"
                )
                costs = (counters() - before) / gigabytes
            print(f"| {name} | " + " | ".join(f"{cost:,.3f}" for cost in costs) + " |")
            open_shards(scratch / name).verify()
            shutil.rmtree(scratch / name)
    print(f"\n{manifest.tokens / gigabytes:,.0f} tokens and", end=" ")
    print(f"{manifest.documents / gigabytes:,.0f} documents in each GB")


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
