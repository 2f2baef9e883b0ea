"""Every kind of file and shape of record, records from Python, holdouts, and counts by input."""

import csv
import json
from datetime import date, datetime

import datasets
import fsspec
import pytest

import lexel
from lexel import LexelError
from lexel.chat import Chat
from lexel.corpus import open_shards, shard
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.spooling import taking_records
from lexel.train import extend
from lexel.train.documents import map_documents
from tests.corpus.samples import files_at, files_of, jsonl, prose, saved, stop_halfway

DAY = date(2026, 1, 2)
TEXTS = prose(300)
RECORDS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]
PAIRS = [(f"Question {n}?", f'Answer, "{n}".\n') for n in range(3)]
SHAPES = {
    "ShareGPT": [
        {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]}
        for q, a in PAIRS
    ],
    "Alpaca": [{"instruction": q, "input": "", "output": a} for q, a in PAIRS],
    "prompt and completion": [{"prompt": q, "completion": a} for q, a in PAIRS],
    "preference pairs": [{"prompt": q, "chosen": a, "rejected": "No."} for q, a in PAIRS],
}


def texts(folder):
    return [bytes(ids[1:-1].tolist()).decode() for ids in open_shards(folder)]


def in_every_form(folder, records):
    folder.mkdir()
    dataset = datasets.Dataset.from_list(records)
    dataset.save_to_disk(folder / "saved")
    dataset.to_parquet(folder / "a.parquet")
    (folder / "a.json").write_text(json.dumps(records, indent=2))
    with (folder / "a.csv").open("w", newline="") as file:
        rows = [[v if isinstance(v, str) else json.dumps(v) for v in r.values()] for r in records]
        csv.writer(file).writerows([["Export, May 2026"], map(str.title, records[0]), *rows])
    return [*sorted(folder.iterdir()), dataset, iter(records)]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_in_every_form_gives_the_same_ids(tmp_path, shape, caplog):
    tok = lexel.load()
    turns = [
        [{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in PAIRS
    ]
    prompts = [Chat(tok).encode(one, now=datetime(2026, 1, 2)) for one in turns]
    for number, inputs in enumerate(in_every_form(tmp_path / "in", SHAPES[shape])):
        caplog.clear()
        manifest = shard(inputs, out := tmp_path / str(number), tok, chat=True, date=DAY)
        shards = open_shards(out)
        stored = [(ids.tolist(), shards.mask(n).tolist()) for n, ids in enumerate(shards)]
        assert stored == [(prompt.ids, prompt.assistant_mask) for prompt in prompts]
        assert manifest.inputs[0].shapes == (shape,)
        assert [message.rpartition(" as ")[2] for message in caplog.messages] == [shape]


def test_training_takes_all_that_is_said_and_shard_points_to_chat(tmp_path, small):
    read_all = taking_records(
        lambda inputs, out: [*map_documents(list, find_sources(inputs), None)]
    )
    for inputs in in_every_form(tmp_path / "in", SHAPES["Alpaca"]):
        assert read_all(inputs, tmp_path / "out") == [
            [(b"", f"{q}\n\n{a}".encode()) for q, a in PAIRS]
        ]
    with pytest.raises(LexelError, match=r"records row 1: .*try chat=True$"):
        shard(SHAPES["Alpaca"], tmp_path / "out", small)
    assert not (tmp_path / "out").exists()


def test_a_vocabulary_is_the_same_from_records_as_from_their_file(tmp_path, small):
    from_file = extend(small, saved(tmp_path / "a.jsonl", jsonl(TEXTS)), tmp_path / "a", add=9)
    assert extend(small, iter(RECORDS), tmp_path / "b", add=9).fingerprint == from_file.fingerprint


def test_a_saved_dataset_keeps_its_null_arguments_and_leaves_out_its_caches(tmp_path, caplog):
    tok, call = lexel.load(), {"function": {"name": "f", "arguments": {"x": None}}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
    features = datasets.Features(messages=datasets.List(datasets.Json()))
    dataset = datasets.Dataset.from_list([{"messages": messages}], features)
    datasets.DatasetDict(train=dataset, test=dataset).save_to_disk(tmp_path / "in")
    datasets.load_from_disk(tmp_path / "in/train").map(lambda _: {"more": 1})
    assert list(tmp_path.glob("in/train/cache-*.arrow"))
    shard(tmp_path / "in", tmp_path / "out", tok, chat=True)
    assert [ids.tolist() for ids in open_shards(tmp_path / "out")] == [
        Chat(tok).encode(messages).ids
    ] * 2
    assert "has the splits 'test', 'train'" in caplog.text
    with pytest.raises(LexelError, match="pass one split"):
        shard(datasets.DatasetDict(train=dataset), tmp_path / "other", tok, chat=True)


def test_a_dataset_is_read_as_it_shows_itself(tmp_path, small):
    dataset = datasets.Dataset.from_list(RECORDS)
    upper = dataset.with_transform(lambda rows: {"text": [t.upper() for t in rows["text"]]})
    views = [dataset.shuffle(seed=0).select(range(50)), upper, dataset.to_iterable_dataset()]
    for number, view in enumerate(views):
        shard(view, tmp_path / str(number), small)
        assert texts(tmp_path / str(number)) == [row["text"] for row in view]


def test_records_resume_and_are_known_by_their_content(tmp_path, small, small_units):
    out, seen = tmp_path / "out", []
    stop_halfway(iter(RECORDS), out, small)
    with pytest.raises(LexelError, match="records has changed"):
        shard(RECORDS[::-1], out, small)
    shard(iter(RECORDS), out, small, progress=seen.append)
    assert seen[0].documents > 100
    shard(RECORDS, tmp_path / "whole", small)
    assert files_of(out) == files_of(tmp_path / "whole")
    assert texts(out) == TEXTS


def test_a_bad_record_from_python_is_named(tmp_path, small):
    for bad in ({"text": tmp_path}, {"text": b"\xff"}, "text"):
        with pytest.raises(LexelError, match="records row 2: "):
            shard([{"text": b"a", "image": object()}, bad], tmp_path / "out", small)


def test_a_stream_is_not_read_for_nothing(tmp_path, small):
    stream = iter(RECORDS)
    for options, said in [({"format": "zip"}, "no format"), ({"field": "body"}, "row 1: no field")]:
        with pytest.raises(LexelError, match=said):
            shard(stream, tmp_path / "out", small, **options)
    assert next(stream) == RECORDS[1]


def test_csv_of_conversations_with_stray_separators_or_spaces(tmp_path):
    path = saved(tmp_path / "a.csv", b",prompt,completion,\n0,Q,A,\n")
    assert [*map_documents(list, find_sources(path), None)] == [[(b"", b"Q\n\nA")]]
    with pytest.raises(LexelError, match="a space follows each separator"):
        shard(saved(path, b"prompt, completion\nQ, A\n"), tmp_path / "out", "lexel-52k", chat=True)


def test_the_manifest_counts_by_input(tmp_path, small, small_units):
    groups = [TEXTS[:100], [], TEXTS[:3], TEXTS[90:]]
    paths = [saved(tmp_path / f"{n}.jsonl", jsonl(group)) for n, group in enumerate(groups)]
    stop_halfway(paths, tmp_path / "out", small, dedup=True)
    shard(paths, tmp_path / "out", small, dedup=True)
    assert [
        (one.documents, one.tokens) for one in open_shards(tmp_path / "out").manifest.inputs
    ] == [
        (len(kept), sum(len(text.encode()) + 2 for text in kept))
        for kept in (TEXTS[:100], [], [], TEXTS[100:])
    ]


def test_a_holdout_splits_by_document(tmp_path, small, smollm3, small_units):
    path = saved(tmp_path / "a.jsonl", jsonl(TEXTS * 2))
    manifest = shard(tmp_path, out := tmp_path / "out", small, holdout=0.2, skip_bad=True)
    held = set(texts(out / "holdout"))
    assert 40 < len(held) < 80
    assert texts(out / "holdout") == [text for text in TEXTS * 2 if text in held]
    assert texts(out) == [text for text in TEXTS * 2 if text not in held]
    assert manifest.inputs[0].documents == 600 - 2 * len(held)
    assert shard(tmp_path, out, small, holdout=0.2) == manifest
    with pytest.raises(LexelError, match=r"holdout: 0\.2, not None"):
        shard(path, out, small)
    shard(RECORDS[::-1], tmp_path / "other", smollm3, holdout=0.2)
    assert {smollm3.decode(ids[:-1]) for ids in open_shards(tmp_path / "other/holdout")} == held


@pytest.mark.parametrize("root", ["{}", "memory://{}"])
def test_a_run_that_stopped_in_its_holdout_resumes(tmp_path, corpus, small, small_units, root):
    out, whole, seen = root.format(tmp_path / "out"), root.format(tmp_path / "whole"), []
    stop_halfway(corpus, out, small, holdout=0.5)
    system, path = fsspec.url_to_fs(out)
    assert system.exists(f"{path}/holdout/.unfinished") and not system.exists(
        f"{path}/manifest.json"
    )
    shard(corpus, out, small, holdout=0.5, progress=seen.append)
    assert (seen[-1].bytes_done, seen[-1].documents) == (seen[-1].bytes_total, 200)
    shard(corpus, whole, small, holdout=0.5)
    assert files_at(out) == files_at(whole)


def test_conversations_are_held_out_with_their_masks(tmp_path):
    records = [{"prompt": text, "completion": "A"} for text in TEXTS[:40]]
    manifest = shard(records, tmp_path, "lexel-52k", chat=True, holdout=0.3)
    held = open_shards(tmp_path / "holdout")
    assert len(held) == 40 - manifest.documents > 0 and held.mask(0).any()


def test_a_holdout_that_is_empty_or_impossible(tmp_path, small, caplog):
    assert shard(RECORDS[:2], tmp_path / "out", small, holdout=1e-9).documents == 2
    assert len(open_shards(tmp_path / "out/holdout")) == 0
    assert "no document fell into" in caplog.text
    with pytest.raises(LexelError, match=r"such as 0\.01, and not 5"):
        shard(RECORDS, tmp_path / "other", small, holdout=5)


def test_a_folder_that_was_saved_over_has_only_its_new_rows(tmp_path):
    for count, files in ((10, 3), (4, 1)):
        rows = datasets.Dataset.from_dict({"text": list(map(str, range(count)))})
        rows.save_to_disk(tmp_path / "in", num_shards=files)
    assert shard(tmp_path / "in", tmp_path / "out", "lexel-52k").documents == 4
