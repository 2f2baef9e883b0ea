import os
import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from lexel import LexelError
from lexel.corpus import mix, open_shards, shard
from lexel.corpus.load.shuffling import permuted
from tests.corpus.samples import prose

LENGTH = 24


@pytest.fixture(scope="module")
def folders(tmp_path_factory, small):
    """Two whose windows all differ, in both formats and both widths."""
    root = tmp_path_factory.mktemp("mix")
    for seed, options in enumerate([{}, {"format": "npy", "dtype": "uint32"}]):
        rng = np.random.default_rng(seed)
        records = [{"text": rng.bytes(50).hex()} for _ in range(100 + 200 * seed)]
        shard(records, root / "ab"[seed], small, shard_tokens=3000, **options)
    return {root / "a": 1, root / "b": 3}


def take(windows, count):
    return [window.tobytes() for window in islice(windows, count)]


def all_windows(folder):
    return [window.tobytes() for window in open_shards(folder).windows(LENGTH)]


def test_each_folder_has_its_share_and_gives_all_its_windows_before_any_again(folders):
    stream = take(mix(folders, LENGTH), 4096)
    for folder, weight in folders.items():
        own = all_windows(folder)
        members = set(own)
        drawn = [window for window in stream if window in members]
        first, second = drawn[: len(own)], drawn[len(own) : 2 * len(own)]
        assert len(drawn) == 1024 * weight
        assert sorted(first) == sorted(second) == sorted(own)
        assert own != first != second


def test_ranks_share_one_stream_and_each_resumes_anywhere(folders):
    stream = take(mix(folders, LENGTH, seed=7), 6600)
    for rank in range(3):
        for start in (0, 1, 2047):
            ranks = mix(folders, LENGTH, seed=7, rank=rank, world_size=3, start=start)
            assert take(ranks, 2200 - start) == stream[rank::3][start:]
    late = mix(folders, LENGTH, start=10**15)
    assert take(pickle.loads(pickle.dumps(late)), 9)[5:] == take(
        mix(folders, LENGTH, start=10**15 + 5), 4
    )
    assert take(mix(folders, LENGTH, seed=8), 50) != stream[:50]


def test_a_seed_gives_the_same_stream_in_every_version(folders):
    numbers = {w: (folder.name, n) for folder in folders for n, w in enumerate(all_windows(folder))}
    weights = dict(zip(folders, [0.1, 0.3], strict=True))
    assert [numbers[window] for window in take(mix(weights, LENGTH, start=5000), 4)] == [
        ("b", 1033),
        ("b", 63),
        ("a", 75),
        ("b", 434),
    ]


def test_a_loaders_batches_do_not_depend_on_its_workers(folders):
    import torch

    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(windows)

    windows = mix(folders, LENGTH, rank=1, world_size=2)
    batches = torch.stack(list(islice(torch.utils.data.DataLoader(windows, 4, num_workers=2), 5)))
    assert batches.dtype == torch.int64
    assert take(batches.flatten(0, 1).numpy(), 20) == take(windows, 20)
    rows = islice(torch.utils.data.DataLoader(Wrapped(), None, num_workers=2), 20)
    assert take((row.numpy() for row in rows), 20) == take(windows, 20)


def test_any_size_is_permuted_evenly():
    for size in [*range(1, 40), 1000, 4099]:
        order = permuted(np.arange(size, dtype=np.uint64), size, np.full(size, size, np.uint64))
        assert sorted(order.tolist()) == list(range(size))
    keys = np.arange(7000, dtype=np.uint64)
    firsts = Counter(permuted(np.zeros(7000, np.uint64), 7, keys).tolist())
    assert all(880 < firsts[place] < 1120 for place in range(7))


def test_what_cannot_be_mixed(folders, tmp_path):
    a, b = folders
    shard([{"text": text} for text in prose(9)], tmp_path, "lexel-52k")
    for weights, options, said in [
        ({a: 1, tmp_path: 1}, {}, "different tokenizers"),
        ({a: 1, f"{a}/../a": 1}, {}, "named twice"),
        ({a: 0}, {}, "nothing to mix"),
        ({a: 1, b: -1}, {}, "0 or more"),
        ({a: float("nan")}, {}, "finite"),
        ({a: 1}, {"rank": 2, "world_size": 2}, "below world_size"),
        ({a: 1}, {"length": 10**6}, "too few"),
    ]:
        with pytest.raises(LexelError, match=said):
            mix(weights, **{"length": LENGTH} | options)


@pytest.mark.memory
def test_fifty_billion_tokens_take_no_more_memory_than_a_few(tmp_path):
    import tracemalloc

    from benchmarks.mix import hollow_folder

    peaks = []
    for tokens in (10**7, 50 * 10**9):
        folder = hollow_folder(tmp_path / str(tokens), tokens)
        tracemalloc.start()
        assert len(next(iter(mix({folder: 1}, 2048, start=20_000_000)))) == 2048
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 500_000


def test_documents_hold_no_file_open(tmp_path, small, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    shard([{"text": f"{n:03}"} for n in range(100)], tmp_path, small, shard_tokens=5)
    shards, before = open_shards(tmp_path), len(os.listdir("/dev/fd"))
    numbers = np.random.default_rng(0).integers(100, size=2048).tolist()
    held = [shards[number] for number in numbers]
    assert len(os.listdir("/dev/fd")) <= before
    assert [int(bytes(ids[1:-1].tolist())) for ids in held] == numbers
    assert np.shares_memory(held[0], shards[numbers[0]])
