"""A URL as the output, in fsspec's store in memory. test_s3.py has a real server."""

import itertools

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFile, MemoryFileSystem

from lexel import LexelError
from lexel.corpus import open_shards, shard
from tests.corpus.samples import (
    files_at,
    files_of,
    halfway,
    jsonl,
    mixed_corpus,
    saved,
    stop_halfway,
)

pytestmark = pytest.mark.usefixtures("small_units")
OPTIONS = {"shard_tokens": 2500, "dedup": True, "skip_bad": True, "threads": 1}
STORE = fsspec.filesystem("memory")


@pytest.fixture
def url(tmp_path):
    return f"memory://{tmp_path.name}/out"


def test_an_outage_from_any_write_on_changes_nothing(tmp_path, small, url, monkeypatch):
    inputs = mixed_corpus(tmp_path / "in", 20)
    assert len(shard(inputs, tmp_path / "whole", small, **OPTIONS).shards) > 1

    def failing(real):
        def call(*arguments, **options):
            if next(countdown) <= 0:
                raise ConnectionError("the store is away")
            return real(*arguments, **options)

        return call

    for moment in itertools.count():
        countdown = itertools.count(moment, -1)
        with monkeypatch.context() as patch:
            patch.setattr(MemoryFile, "commit", failing(MemoryFile.commit))
            patch.setattr(MemoryFileSystem, "rm", failing(MemoryFileSystem.rm))
            try:
                shard(inputs, f"{url}{moment}", small, **OPTIONS)
                break
            except LexelError as error:
                assert str(error) == f"cannot write {url}{moment}: the store is away"
        shard(inputs, f"{url}{moment}", small, **OPTIONS)
        assert files_at(f"{url}{moment}") == files_of(tmp_path / "whole"), moment
    assert moment > 25


def test_a_stopped_run_resumes_where_it_was_and_refuses_another(tmp_path, corpus, small, url):
    stop_halfway(corpus, url, small)
    with pytest.raises(LexelError, match=f"{url} holds a run with other settings"):
        shard(corpus, url, small, dedup=True)
    seen = []
    manifest = shard(corpus, url, small, progress=seen.append)
    assert seen[0].bytes_done > seen[0].bytes_total / 2
    assert manifest == shard(corpus, url, small) == shard(corpus, tmp_path / "local", small)
    STORE.rm(f"{url}/shard-00000.idx")
    with pytest.raises(LexelError, match=r"shard-00000\.idx: lost or changed"):
        shard(corpus, url, small)


def test_a_second_run_takes_over(tmp_path, corpus, small, url):
    starts = iter([lambda: stop_halfway(corpus, url, small)])
    with pytest.raises(LexelError, match=f"another run has taken over {url}"):
        shard(corpus, url, small, progress=halfway(lambda: next(starts, int)()))
    for out in (url, tmp_path / "local"):
        shard(corpus, out, small)
    assert files_at(url) == files_of(tmp_path / "local")


def test_a_failed_read_deletes_nothing(corpus, small, url, monkeypatch):
    stop_halfway(corpus, url, small)
    before, cat_file = files_at(url), MemoryFileSystem.cat_file

    def flaky(system, path):
        if path.endswith("plan.json"):
            raise TimeoutError("too slow")
        return cat_file(system, path)

    with monkeypatch.context() as patch, pytest.raises(LexelError, match=r"cannot read .*too slow"):
        patch.setattr(MemoryFileSystem, "cat_file", flaky)
        shard(corpus, url, small)
    assert files_at(url) == before


def test_a_refusal_leaves_the_store_as_it_was(corpus, small, url):
    with pytest.raises(LexelError, match="every record is bad"):
        shard(corpus, url, small, field="body", skip_bad=True)
    assert files_at(url) == {}
    STORE.pipe(f"{url}/shard-00003.bin", b"theirs")
    with pytest.raises(LexelError, match=f"{url} has shard-00003.bin from elsewhere"):
        shard(corpus, url, small)
    assert files_at(url) == {"shard-00003.bin": b"theirs"}
    with pytest.raises(LexelError, match="cannot read nowhere://a"):
        shard(corpus, "nowhere://a", small)


def test_the_output_may_lie_among_the_inputs(small, url):
    STORE.pipe(f"{url}/a.jsonl", jsonl(["a"]) + b"bad\n")
    assert shard(url, url, small, skip_bad=True) == shard(url, f"{url}/", small, skip_bad=True)


def test_shards_are_mapped_only_from_a_local_folder(tmp_path, small, url):
    shard(saved(tmp_path / "a.txt", b"a"), f"file://{tmp_path}/out", small)
    assert len(open_shards(tmp_path / "out")) == 1
    with pytest.raises(LexelError, match="copy or mount"):
        open_shards(url)
