"""How fast `lexel select` reads a corpus on one core, and how many of the model's own picks it has.

    python -m benchmarks.selection CORPUS... --like BENCHMARK [--tokens N] [--compare]

`--compare` also scores every document with the model, which takes about a minute a megabyte.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from lexel.corpus import select
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.texts import map_texts


def picks(options, **more):
    """The texts that are chosen, and the seconds of each stage."""
    seconds, last = Counter(), time.perf_counter()

    def progress(stage, done, total):
        nonlocal last
        seconds[stage] -= last - (last := time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.jsonl")
        given = {"like": options.like, "tokens": options.tokens, "threads": 1}
        select(options.corpus, out, progress=progress, **given, **more)
        return {json.loads(line)["text"] for line in out.read_bytes().splitlines()}, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--like", required=True)
    parser.add_argument("--tokens", type=int, default=50_000)
    parser.add_argument("--compare", action="store_true")
    options = parser.parse_args()
    sizes = map_texts(lambda texts: texts.nbytes, find_sources(options.corpus))
    megabytes = sum(size for size, _ in sizes) / 1e6

    chosen, seconds = picks(options)
    print(f"{len(chosen):,} documents of {megabytes:,.0f} MB")
    for stage, taken in seconds.items():
        print(f"{stage}: {taken:.0f} s")
    growing = seconds["corpus"] + seconds["shortlist"]
    print(f"{megabytes / seconds.total():.2f} MB/s in all; {megabytes / growing:.2f} once prepared")
    if options.compare:
        wanted, seconds = picks(options, exhaustive=True)
        share, speed = len(chosen & wanted) / len(wanted), megabytes / seconds["corpus"]
        print(f"{share:.0%} of the picks of --exhaustive, which reads {speed:.3f} MB/s")


if __name__ == "__main__":
    main()
