"""Ids that wait in files: ahead of the writer, or until a worker assembles their shard."""

import shutil
from datetime import date
from threading import Event

import fsspec
import pytest

from lexel import LexelError
from lexel.corpus import open_shards, shard
from lexel.corpus.read.lines import Stream
from lexel.corpus.shards import assembly, sharding
from lexel.corpus.shards.encoder import Encoder
from lexel.corpus.shards.spills import Spills
from tests.corpus.samples import files_of, jsonl, mixed_corpus, prose, saved, stop_halfway
from tests.material import ROOT

pytestmark = pytest.mark.usefixtures("small_units")
APPENDING, ASSEMBLING = 1, sharding._WRITER_THREADS + 1  # numbers of threads
OPTIONS = {"shard_tokens": 2500, "dedup": True, "skip_bad": True}


@pytest.fixture
def inputs(tmp_path):
    return mixed_corpus(tmp_path / "in")


@pytest.fixture
def expected(tmp_path, inputs, small, small_units):
    shard(inputs, tmp_path / "whole", small, threads=APPENDING, **OPTIONS)
    return files_of(tmp_path / "whole")


@pytest.mark.parametrize("format", ["megatron", "npy"])
@pytest.mark.parametrize("shard_tokens", [300, 2500, 10**9])
def test_assembled_shards_are_the_same(tmp_path, inputs, small, format, shard_tokens):
    options = OPTIONS | {"format": format, "shard_tokens": shard_tokens}
    for threads in (APPENDING, ASSEMBLING):
        assert shard(inputs, tmp_path / str(threads), small, threads=threads, **options).duplicates
    assert files_of(tmp_path / str(ASSEMBLING)) == files_of(tmp_path / str(APPENDING))


@pytest.mark.parametrize("format", ["megatron", "npy"])
def test_assembled_conversations_are_the_same(tmp_path, smollm3, format):
    turns = [[{"role": role, "content": t} for role in ("user", "assistant")] for t in prose(9) * 2]
    path = saved(tmp_path / "a.jsonl", jsonl(turns, "messages"))
    options = OPTIONS | {"format": format, "chat": True, "date": date(2026, 1, 2)}
    for threads in (APPENDING, ASSEMBLING):
        shard(path, tmp_path / str(threads), smollm3, threads=threads, **options)
    assert files_of(tmp_path / str(ASSEMBLING)) == files_of(tmp_path / str(APPENDING))


@pytest.mark.parametrize("first", [APPENDING, ASSEMBLING])
@pytest.mark.parametrize("second", [APPENDING, ASSEMBLING])
def test_either_way_resumes_the_other(tmp_path, inputs, small, expected, first, second):
    stop_halfway(inputs, tmp_path / "out", small, threads=first, **OPTIONS)
    shard(inputs, tmp_path / "out", small, threads=second, **OPTIONS)
    assert files_of(tmp_path / "out") == expected


@pytest.mark.parametrize("threads", [APPENDING, ASSEMBLING])
def test_a_run_that_the_release_left_half_done_resumes(tmp_path, threads):
    """Release f0c3d24 made `stopped`, and `whole.json` is the manifest of its unbroken run."""
    stored, url, seen = ROOT / "tests/stored/shards-v1", "memory://released/a.jsonl.gz", []
    fsspec.filesystem("memory").pipe(url, (stored / "a.jsonl.gz").read_bytes())
    out = shutil.copytree(stored / "stopped", tmp_path / "out")
    options = OPTIONS | {"eos": False, "threads": threads, "progress": seen.append}
    shard(url, out, ROOT / "tests/stored/tokenizer-v1.bin", **options)
    assert seen[0].documents > 20
    assert files_of(out)["manifest.json"] == (stored / "whole.json").read_bytes()
    open_shards(out).verify()


def test_work_ahead_of_a_slow_file_outlasts_a_stop(tmp_path, inputs, small, expected, monkeypatch):
    out, written, has_spilled = tmp_path / "out", [], Event()
    read_lines, write, keep = Stream.read_lines, Spills._write, Spills.keep
    reads = iter([True, True, False])

    def stall_and_fail(stream, size):
        if stream._source.codec == "gzip" and not next(reads):
            assert has_spilled.wait(60)
            raise OSError(5, "the disk is away")
        return read_lines(stream, size)

    def note(spills, name, encoded):
        write(spills, name, encoded)
        written.append(name)
        if len(written) == 3:
            has_spilled.set()

    with monkeypatch.context() as patch, pytest.raises(LexelError, match="the disk is away"):
        patch.setattr(Stream, "read_lines", stall_and_fail)
        patch.setattr(Spills, "_write", note)
        shard(inputs, out, small, threads=2, **OPTIONS)
    torn = out / written[0]
    torn.write_bytes(torn.read_bytes()[:-1])
    redone = []

    def watch(spills, unit, is_early, encode):
        return keep(spills, unit, is_early, lambda: redone.append(unit) or encode())

    monkeypatch.setattr(Spills, "keep", watch)
    shard(inputs, out, small, threads=1, **OPTIONS)
    assert [name.split("-", 2)[2] in redone for name in written[:3]] == [True, False, False]
    assert files_of(out) == expected


def test_assembly_frees_spills_as_it_goes_and_resumes(
    tmp_path, inputs, small, expected, monkeypatch
):
    out, write_shard, numbers = tmp_path / "out", assembly._write_shard, []

    def fail_at_the_fifth(spills, job):
        numbers.append(job[0])
        if job[0] == 4 and numbers.count(4) == 1:
            raise KeyboardInterrupt
        return write_shard(spills, job)

    monkeypatch.setattr(assembly, "_write_shard", fail_at_the_fifth)
    monkeypatch.setattr(sharding, "_WRITER_THREADS", 0)
    with pytest.raises(KeyboardInterrupt):
        shard(inputs, out, small, threads=1, **OPTIONS)
    assert not list(out.glob(".unfinished/spill-*-0-0-0-0"))
    monkeypatch.setattr(Encoder, "__call__", None)
    shard(inputs, out, small, threads=1, **OPTIONS)
    assert numbers.count(3) == 1
    assert files_of(out) == expected


def test_a_damaged_spill_that_a_checkpoint_counts_on_is_named(tmp_path, inputs, small):
    stop_halfway(inputs, out := tmp_path / "out", small, threads=ASSEMBLING, **OPTIONS)
    (spill,) = out.glob(".unfinished/spill-*-0-0-0-0")
    spill.write_bytes(b"?" + spill.read_bytes()[1:])
    with pytest.raises(LexelError, match=f"{spill.name}: lost or changed"):
        shard(inputs, out, small, **OPTIONS)
    assert not list(out.glob("shard-00000.*"))
