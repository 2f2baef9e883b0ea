"""How fast `lexel.corpus.mix` gives tokens on one core, and what memory it takes.

    python -m benchmarks.mix [--folder DIR]

The speed is measured on shards that are really there, in the page cache. The memory is also
measured on an index of 50 billion tokens, whose files are holes and so take no disk.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from lexel.corpus import mix
from lexel.corpus.shards.manifest import MANIFEST, Contents, Manifest, Settings, Shard, write_stored
from lexel.corpus.shards.shard_files import series_of

SHARD_TOKENS = 500_000_000
TOKENS_A_PASS = 50_000_000


def hollow_folder(folder, tokens, shard_tokens=SHARD_TOKENS, fill=False):
    """A folder that `open_shards` accepts. Its ids are all 0, unless it is to `fill` them in."""
    folder.mkdir(parents=True)
    settings = Settings("megatron", "int32", shard_tokens, "text", (), (), False, None)
    shards = []
    for number, first in enumerate(range(0, tokens, shard_tokens)):
        held = min(shard_tokens, tokens - first)
        [series] = series_of(settings, number)
        sizes = series.sizes(documents := -(-held // 1400), held)
        for name, size in sizes.items():
            with (folder / name).open("wb") as file:
                if fill and name == series.data:
                    np.random.default_rng(number).integers(128_000, size=held, dtype="<i4").tofile(
                        file
                    )
                file.truncate(size)
        shards.append(Shard(documents, held, {name: Contents(n, "") for name, n in sizes.items()}))
    documents = sum(shard.documents for shard in shards)
    manifest = Manifest("", 128_000, settings, (), documents, tokens, 0, 0, tuple(shards))
    write_stored(folder / MANIFEST, manifest)
    return folder


def measure(folders, length, options):
    """In a fresh process: seconds to the first window, tokens a second, and the peak in MiB."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    started = time.perf_counter()
    next(windows := iter(mix(folders, length, **options)))
    first, speeds = time.perf_counter() - started, []
    for _ in range(5):
        started = time.perf_counter()
        tokens = sum(map(len, islice(windows, TOKENS_A_PASS // length)))
        speeds.append(tokens / (time.perf_counter() - started))
    return (
        first,
        statistics.median(speeds),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    )


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", help="where to write 0.6 GB, on a disk that allows holes")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as scratch:
        shares = {Path(scratch, name): n for name, n in {"web": 6, "code": 3, "math": 1}.items()}
        # Made in another process, since a child starts with its parent's peak of memory.
        real = {
            in_fresh_process(hollow_folder, path, 15_000_000 * n, 5_000_000, True): n
            for path, n in shares.items()
        }
        hollow = {hollow_folder(path / "hollow", 5 * 10**9 * n): n for path, n in shares.items()}
        late = {"start": 20_000_000}
        print("| tokens | length | options | first window, ms | million tokens/s | peak MiB |")
        print("|---|---|---|---|---|---|")
        for label, folders, length, options in [
            ("150 million", real, 2048, {}),
            ("150 million", real, 512, {}),
            ("150 million", real, 8192, {}),
            ("150 million", real, 2048, {"rank": 5, "world_size": 64}),
            ("50 billion", hollow, 2048, {}),
            ("50 billion", hollow, 2048, late),
        ]:
            first, speed, peak = in_fresh_process(measure, folders, length, options)
            given = ", ".join(f"`{name}={value}`" for name, value in options.items())
            print(
                f"| {label} | {length} | {given} | {first * 1e3:.0f} | {speed / 1e6:.0f} | {peak} |"
            )


if __name__ == "__main__":
    main()
