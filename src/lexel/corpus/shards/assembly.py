"""Putting shards together from spills, each on one worker.

A shard's checksum is of its bytes in order, so one process must read them all in any case. It
writes the file as it goes, which needs neither writes at an offset nor a copy on the server.
"""

from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import xxhash

from lexel.corpus.engines import Engine, LocalEngine
from lexel.corpus.shards.checkpoints import Journal
from lexel.corpus.shards.encoder import Encoded
from lexel.corpus.shards.manifest import Contents
from lexel.corpus.shards.shard_files import series_of
from lexel.corpus.shards.shard_writer import Excerpt, Writer
from lexel.corpus.shards.spills import Spills

_READERS = 2  # threads that fetch spills ahead, to hide a store's latency


def assemble(writer: Writer, spills: Spills, engine: Engine, journal: Journal) -> None:
    """Write the shards that have no files yet, and delete their spills along the way."""
    journal.save(writer.state).result()
    jobs = ((n, writer.state.shards[n].tokens, some) for n, some in writer.unassembled())
    step, spent = engine.workers, set[str]()
    with closing(engine.map(partial(_write_shard, spills), jobs)) as results:
        for done, (number, files, names) in enumerate(results, 1):
            writer.record(number, files)
            spent.update(names)
            if done % step == 0:
                journal.save(writer.state).result()
                spills.folder.remove(spent - {names[-1]})  # the next shard may start in the last
                spent = {names[-1]}


def _write_shard(
    spills: Spills, job: tuple[int, int, list[Excerpt]]
) -> tuple[int, dict[str, Contents], list[str]]:
    number, tokens, excerpts = job
    all_series, lengths = series_of(spills.settings, number), []
    documents = sum(excerpt.last - excerpt.first for excerpt in excerpts)
    sizes = {name: n for one in all_series for name, n in one.sizes(documents, tokens).items()}
    checksums = {name: xxhash.xxh3_64() for name in sizes}
    with ExitStack() as stack:
        files = {name: stack.enter_context(spills.folder.writing(name)) for name in sizes}

        def append(name: str, data: bytes | memoryview) -> None:
            files[name].write(data)
            checksums[name].update(data)

        for series in all_series:
            append(series.data, series.header(tokens))
        loaded = LocalEngine(_READERS).map(partial(_load, spills), excerpts)
        for encoded in stack.enter_context(closing(loaded)):
            lengths.append(np.diff(encoded.offsets).astype("<i4"))
            for series, values in zip(all_series, encoded.series, strict=True):
                append(series.data, values.view(np.uint8).data)
        for name, series in {series.index: series for series in all_series}.items():
            for piece in series.index_bytes(documents, partial(iter, lengths)):
                append(name, piece)
    contents = {name: Contents(sizes[name], checksums[name].hexdigest()) for name in sizes}
    return number, contents, [excerpt.spill for excerpt in excerpts]


def _load(spills: Spills, excerpt: Excerpt) -> Encoded:
    return spills.load(excerpt.spill).without(excerpt.dropped).between(excerpt.first, excerpt.last)
