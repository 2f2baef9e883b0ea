"""Runs that are killed, interrupted, starved of disk or repeated."""

import gzip
import itertools
import json
import multiprocessing
import os
import resource
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import date

import pytest

from lexel import LexelError
from lexel.corpus import open_shards, shard
from lexel.corpus.shards import sharding
from lexel.corpus.shards.encoder import Encoder
from tests.corpus.samples import files_of, halfway, jsonl, prose, saved, stop_halfway
from tests.rounds import heavy

pytestmark = [
    pytest.mark.usefixtures("small_units"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir"}


def was_killed(run):
    """Call `run` in a child process, which must either succeed or die of SIGKILL."""
    if not (child := os.fork()):
        try:
            run()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("format", "by_workers", "stride"),
    [
        ("megatron", False, 1),
        ("npy", False, 5),
        heavy("npy", False, 1),
        heavy("megatron", True, 1),
        heavy("npy", True, 1),
    ],
)
def test_a_kill_before_any_file_operation_changes_nothing(
    tmp_path, small, format, by_workers, stride
):
    """It runs in a new process, as forking one that other tests have filled is slow."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(kill_at_every_moment, tmp_path, small, format, by_workers, stride).result()


def kill_at_every_moment(tmp_path, small, format, by_workers, stride):
    sharding.UNIT_BYTES, sharding.CHECKPOINT_UNITS = 1000, 1
    sharding._WRITER_THREADS = 0 if by_workers else 1
    os.fsync = lambda _: None  # no kill can tell, and it is slow
    inputs = [
        saved(tmp_path / "a.jsonl", jsonl(prose(16)) + b"bad\n"),
        saved(tmp_path / "b.jsonl.gz", gzip.compress(b"bad\n" + jsonl(prose(28)))),
    ]
    options = {"format": format, "shard_tokens": 900, "dedup": True, "skip_bad": True, "threads": 1}
    assert len(shard(inputs, tmp_path / "whole", small, **options).shards) > 2

    def run_until(moment, out):
        countdown = itertools.count(moment, -1)
        sys.addaudithook(lambda event, _: event in FILE_EVENTS and not next(countdown) and die())
        shard(inputs, out, small, **options)

    for moment in itertools.count(step=stride):
        out = tmp_path / str(moment)
        if not was_killed(lambda: run_until(moment, out)):  # noqa: B023
            break
        shard(inputs, out, small, **options)
        assert files_of(out) == files_of(tmp_path / "whole"), moment
    assert moment > 80


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_one_large_file_resumes_near_the_kill(tmp_path, small, monkeypatch, name):
    data = jsonl(prose(2000))
    path = saved(tmp_path / name, gzip.compress(data) if name.endswith("gz") else data)
    out, encoded, encode = tmp_path / "out", [], Encoder.__call__
    assert was_killed(
        lambda: shard(path, out, small, threads=1, progress=lambda p: p.documents > 1500 and die())
    )
    monkeypatch.setattr(Encoder, "__call__", lambda e, t: encoded.append(len(t)) or encode(e, t))
    shard(path, out, small)
    assert 0 < sum(encoded) < 500 + 100  # ten documents make a unit
    shard(path, tmp_path / "whole", small)
    assert files_of(out) == files_of(tmp_path / "whole")


def test_an_interrupt_loses_nothing_and_shows_only_whole_shards(tmp_path, corpus, small):
    out, seen = tmp_path / "out", []
    stop_halfway(corpus, out, small, shard_tokens=2000)
    shown = files_of(out)
    with pytest.raises(LexelError, match="unfinished"):
        open_shards(out)
    shard(corpus, out, small, shard_tokens=2000, progress=seen.append)
    assert seen[0].bytes_done > seen[0].bytes_total / 2
    assert seen[-1].bytes_done == seen[-1].bytes_total
    del shown[".unfinished"]
    assert shown and shown.items() < files_of(out).items()


@pytest.mark.parametrize("room", [300, 900, 6000])
def test_a_full_disk_is_a_clear_error_and_resumes(tmp_path, corpus, small, room):
    def run_out_of_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(LexelError, match=r"cannot write .*; make room, then run the same"):
            shard(corpus, tmp_path / "out", small)

    assert not was_killed(run_out_of_room)
    for name in ("out", "whole"):
        shard(corpus, tmp_path / name, small)
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")


def test_a_run_that_a_bad_record_stopped_resumes_with_skip_bad(tmp_path, small):
    path, seen = saved(tmp_path / "a.jsonl", jsonl(prose(200)) + b"bad\n" + jsonl(["z"])), []
    with pytest.raises(LexelError, match="line 201"):
        shard(path, tmp_path / "out", small)
    assert (
        shard(path, tmp_path / "out", small, skip_bad=True, progress=seen.append).documents == 201
    )
    assert seen[0].documents > 180


@pytest.mark.parametrize("start", [shard, stop_halfway])
def test_another_run_is_refused(tmp_path, corpus, small, smollm3, start):
    out = tmp_path / "out"
    start(corpus, out, small)
    before = files_of(out)
    for inputs, tokenizer, options, message in [
        (corpus, smollm3, {}, "another tokenizer"),
        (corpus, small, {"shard_tokens": 5}, "shard_tokens: 500000000, not 5"),
        (corpus, small, {"eos": False}, r"after a document: \[257\], not \[\]"),
        (corpus, small, {"dedup": True}, "dedup"),
        (corpus, small, {"read_as": "lines"}, "read as jsonl"),
        ([corpus, corpus], small, {}, "1 files, not 2"),
        (saved(tmp_path / "b.jsonl", corpus.read_bytes()), small, {}, "in the place of"),
    ]:
        with pytest.raises(LexelError, match=message):
            shard(inputs, out, tokenizer, **options)
    corpus.write_bytes(corpus.read_bytes().replace(b"fox", b"box"))
    os.utime(corpus, ns=(0, corpus.stat().st_mtime_ns + 1))
    with pytest.raises(LexelError, match="has changed since"):
        shard(corpus, out, small)
    assert files_of(out) == before


def test_a_second_run_at_once_is_refused(tmp_path, corpus, small):
    refusals = []

    def run_again():
        with pytest.raises(LexelError, match="another run is writing") as refusal:
            shard(corpus, tmp_path / "out", small)
        refusals.append(refusal)

    shard(corpus, tmp_path / "out", small, progress=halfway(run_again))
    assert refusals
    open_shards(tmp_path / "out").verify()


def test_a_finished_folder_that_lost_a_file_is_not_called_done(tmp_path, corpus, small):
    shard(corpus, tmp_path / "out", small)
    (tmp_path / "out/shard-00000.bin").unlink()
    with pytest.raises(LexelError, match=r"shard-00000\.bin"):
        shard(corpus, tmp_path / "out", small)


@pytest.mark.parametrize("name", ["shard-00000.bin", ".unfinished/shard-00001.bin"])
def test_damage_between_runs_is_noticed(tmp_path, corpus, small, name):
    stop_halfway(corpus, tmp_path / "out", small, shard_tokens=5000)
    (tmp_path / "out" / name).write_bytes(b"damage")
    with pytest.raises(LexelError, match="lost or changed"):
        shard(corpus, tmp_path / "out", small, shard_tokens=5000)


@pytest.mark.parametrize("name", ["plan.json", "state.json"])
def test_a_checkpoint_that_lacks_a_number_or_has_a_negative_one_is_refused(
    tmp_path, corpus, small, name
):
    stop_halfway(corpus, out := tmp_path / "out", small)
    path = out / ".unfinished" / name
    sound = json.loads(path.read_text())
    changes = [{key: value for key, value in sound.items() if key != "skipped"}]
    changes.append(sound | {"skipped": -1})
    if "position" in sound:
        changes += [
            sound | {"position": {}},
            sound | {"position": sound["position"] | {"parts": -1}},
        ]
    for changed in changes:
        path.write_text(json.dumps(changed))
        with pytest.raises(LexelError, match=f"{name}: damaged.*(skipped|position)"):
            shard(corpus, out, small)


def test_a_chat_run_keeps_its_date(tmp_path, smollm3):
    turns = [[{"role": "user", "content": text}] for text in prose(40)]
    path, out = saved(tmp_path / "a.jsonl", jsonl(turns, "messages")), tmp_path / "out"
    stop_halfway(path, out, smollm3, chat=True, date=date(2020, 2, 3))
    with pytest.raises(LexelError, match="date"):
        shard(path, out, smollm3, chat=True, date=date(2020, 2, 4))
    shard(path, out, smollm3, chat=True)
    assert "03 February 2020" in smollm3.decode(open_shards(out)[-1])
