import json
import pickle
import random
import shutil
from dataclasses import asdict

import numpy as np
import pytest

from lexel import LexelError
from lexel.corpus import open_shards, shard
from lexel.corpus.shards.manifest import contents_of
from tests.corpus.samples import files_of, jsonl, prose, saved
from tests.material import ROOT
from tests.rounds import rounds

EXPECTED = [[256, *text.encode(), 257] for text in prose(200)]
TOKENS = [id for document in EXPECTED for id in document]
STORED = ROOT / "tests/stored/shards-v1"


@pytest.fixture(params=["megatron", "npy"])
def folder(request, tmp_path, corpus, small):
    shard(corpus, tmp_path / "out", small, format=request.param, shard_tokens=4000)
    return tmp_path / "out"


def test_documents_by_index(folder):
    opened = pickle.loads(pickle.dumps(open_shards(folder)))
    assert [document.tolist() for document in opened] == EXPECTED
    assert opened[-1].tolist() == opened[np.int64(199)].tolist() == EXPECTED[-1]
    assert [document.tolist() for document in opened[5:150:70]] == EXPECTED[5:150:70]
    assert not opened[0].flags.owndata
    assert not opened[0].flags.writeable
    with pytest.raises(IndexError):
        opened[200]
    with pytest.raises(TypeError):
        opened[1.0]
    with pytest.raises(LexelError, match="no masks"):
        opened.mask(0)


@pytest.mark.parametrize(("length", "stride"), [(128, None), (129, 128), (9000, 1000), (10**6, 1)])
def test_windows_run_across_shards(folder, length, stride):
    starts = range(0, len(TOKENS) - length + 1, stride or length)
    windows = open_shards(folder).windows(length, stride=stride)
    assert len(windows) == len(starts)
    assert [window.tolist() for window in windows] == [TOKENS[s : s + length] for s in starts]


def test_windows_that_have_been_read_pickle_without_their_tokens(folder):
    windows = open_shards(folder).windows(64)
    unread, last = pickle.dumps(windows), windows[-1].tolist()
    assert pickle.dumps(windows) == unread
    assert pickle.loads(unread)[-1].tolist() == last


def test_windows_feed_a_data_loader(folder):
    import torch

    loader = torch.utils.data.DataLoader(open_shards(folder).windows(64), 4, num_workers=1)
    batches = list(loader)
    assert (batches[0].shape, batches[0].dtype) == ((4, 64), torch.int64)
    assert torch.cat(batches).flatten().tolist() == TOKENS[: len(TOKENS) // 64 * 64]


def test_the_tokenizer_must_be_the_same(folder, small_folder, smollm3):
    assert len(open_shards(folder, tokenizer=small_folder)) == 200
    with pytest.raises(LexelError, match="another tokenizer"):
        open_shards(folder, tokenizer=smollm3)


def test_a_folder_of_something_else(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a folder of shards"):
        open_shards(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_megatrons_reader_and_writer_agree(tmp_path, corpus, small, smollm3):
    from megatron.core.datasets.indexed_dataset import IndexedDataset, IndexedDatasetBuilder

    turns = [[{"role": role, "content": "Hi"} for role in ("user", "assistant")]] * 3
    chats = saved(tmp_path / "chats.jsonl", jsonl(turns, "messages"))
    cases = [(corpus, small, "shard"), (corpus, smollm3, "shard"), (chats, smollm3, "mask")]
    for number, (path, tokenizer, stem) in enumerate(cases):
        out = tmp_path / str(number)
        shard(path, out, tokenizer, chat=stem == "mask")
        opened = open_shards(out)
        ours = [opened.mask(n) for n in range(3)] if stem == "mask" else list(opened)
        theirs = IndexedDataset(str(out / f"{stem}-00000"))
        assert [theirs[n].tolist() for n in range(len(theirs))] == [row.tolist() for row in ours]
        builder = IndexedDatasetBuilder(str(out / "built.bin"), ours[0].dtype.type)
        for row in ours:
            builder.add_document(row, [len(row)])
        builder.finalize(str(out / "built.idx"))
        files = files_of(out)
        assert all(files[f"built.{x}"] == files[f"{stem}-00000.{x}"] for x in ("bin", "idx"))


def test_numpy_reads_npy_shards(tmp_path, corpus, small):
    shard(corpus, tmp_path / "out", small, format="npy")
    ids, offsets = (np.load(tmp_path / f"out/{stem}-00000.npy") for stem in ("shard", "offsets"))
    assert ids.tolist() == TOKENS
    assert offsets.tolist() == [0, *np.cumsum([len(document) for document in EXPECTED])]


def test_any_damage_is_found(folder):
    open_shards(folder).verify()
    rng = random.Random(0)
    for name, data in files_of(folder).items():
        if name == "manifest.json":
            continue
        at = rng.randrange(len(data))
        (folder / name).write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        with pytest.raises(LexelError, match=name):
            open_shards(folder).verify()
        (folder / name).write_bytes(data[:-1])
        with pytest.raises(LexelError, match=name):
            open_shards(folder)
        (folder / name).write_bytes(data)


def test_a_wrong_index_with_a_right_checksum(tmp_path, small):
    rng, path = random.Random(0), saved(tmp_path / "a.jsonl", jsonl(prose(4)))
    shard(path, tmp_path / "out", small)
    index, manifest = tmp_path / "out/shard-00000.idx", tmp_path / "out/manifest.json"
    data, facts = index.read_bytes(), json.loads(manifest.read_text())
    for _ in range(rounds(150)):
        at = rng.randrange(len(data))
        index.write_bytes(data[:at] + bytes([data[at] ^ rng.randrange(1, 256)]) + data[at + 1 :])
        facts["shards"][0]["files"][index.name] = asdict(contents_of(index))
        manifest.write_text(json.dumps(facts))
        with pytest.raises(LexelError):
            opened = open_shards(tmp_path / "out")
            list(opened)
            opened.verify()


def test_a_damaged_manifest_gives_only_our_errors(folder):
    text = (folder / "manifest.json").read_text()
    lines, refused = text.splitlines(), 0
    for number, line in enumerate(lines):
        key, colon, value = line.partition(": ")
        for other in ("null", "-1", "0", "1" * 30, '"../x"', "[]") if colon else ():
            changed = f"{key}: {other}{',' * value.endswith(',')}"
            manifest = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
            (folder / "manifest.json").write_text(manifest)
            try:
                opened = open_shards(folder)
                opened.verify()
                assert opened[-1].tolist() == EXPECTED[-1]
            except LexelError:
                refused += 1
    assert refused > 200
    (folder / "manifest.json").write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(LexelError, match=r"format version 2.*upgrade"):
        open_shards(folder)


@pytest.mark.parametrize("format", ["megatron", "npy"])
def test_stored_folders_still_open(tmp_path, format):
    opened = open_shards(shutil.copytree(STORED / format, tmp_path / "moved"))
    opened.verify()
    assert [document.tolist() for document in opened] == [
        [*b"user:Hi", 257, *b"assistant:Yo", 257],
        [*b"user:2+2", 257, *b"assistant:4", 257],
    ]
    assert opened.mask(1).tolist() == [0] * 19 + [1] * 2
