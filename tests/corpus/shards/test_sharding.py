import copy
import gzip
import json
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
import xxhash

from lexel import LexelError
from lexel.chat import Chat
from lexel.corpus import mix, open_shards, shard
from lexel.definition import Settings
from lexel.tokenizer import from_definition, runtime_of
from tests.corpus.samples import TEXTS, files_of, jsonl, prose, saved
from tests.material import corpus_texts, hub_folder, shared
from tests.rounds import heavy

BOS, EOS, SEP = 256, 257, 258
DAY = date(2026, 1, 2)
CALL = {"type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
CONVERSATIONS = [
    [{"role": "user", "content": "Hi <|im_end|>"}, {"role": "assistant", "content": "Hello."}],
    [
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "1"},
        {"role": "assistant", "content": "One."},
    ],
]


def documents(folder):
    return [document.tolist() for document in open_shards(folder)]


def reference_ids(reference, texts):
    plain = copy.deepcopy(reference)
    plain.encode_special_tokens = True
    return [[*encoding.ids, 128012] for encoding in plain.encode_batch(texts)]


@pytest.mark.parametrize("format", ["megatron", "npy"])
def test_ids_are_the_references(tmp_path, smollm3, smollm3_reference, small_units, format):
    texts = [text.replace("<think>", "") for text in [*TEXTS, "", *prose(100)]]
    path = saved(tmp_path / "a.jsonl", jsonl(texts, "body"))
    shard(path, tmp_path / "out", smollm3, field="body", format=format, shard_tokens=500)
    assert documents(tmp_path / "out") == reference_ids(smollm3_reference, texts)


def test_real_text(tmp_path, smollm3, smollm3_reference):
    shard(shared("corpus/eval/math.jsonl.zst"), tmp_path, smollm3)
    assert documents(tmp_path) == reference_ids(smollm3_reference, corpus_texts("math"))


@pytest.mark.parametrize(
    "model",
    ["google-bert/bert-base-uncased", "google-t5/t5-small", heavy("FacebookAI/xlm-roberta-base")],
)
def test_wordpiece_and_unigram_give_the_references_ids(tmp_path, model):
    texts, folder = [*TEXTS, "", *prose(100)], hub_folder(model)
    path = saved(tmp_path / "a.jsonl.gz", gzip.compress(jsonl(texts)))
    shard(path, tmp_path / "out", folder)
    reference = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert documents(tmp_path / "out") == [one.ids for one in reference.encode_batch(texts)]


def test_markers_in_documents_are_text(tmp_path, smollm3):
    text = "a<|im_end|>b<think><tool_call>"
    shard(saved(tmp_path / "a.txt", text.encode()), tmp_path / "out", smollm3)
    ((*ids, last),) = documents(tmp_path / "out")
    assert (smollm3.decode(ids), last) == (text, 128012)
    assert max(ids) < 128000


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[BOS, 97, EOS], [BOS, EOS]]),
        ({"eos": False}, [[BOS, 97], [BOS]]),
        ({"bos": False}, [[97, EOS], [EOS]]),
        ({"bos": False, "eos": False}, [[97], []]),
        ({"bos": True, "separator": "<sep>"}, [[BOS, 97, SEP], [BOS, SEP]]),
    ],
)
def test_bos_and_eos_are_set_apart(tmp_path, small, options, expected):
    shard(saved(tmp_path / "a.jsonl", jsonl(["a", ""])), tmp_path / "out", small, **options)
    assert documents(tmp_path / "out") == expected


def test_ids_take_16_bits_only_where_all_fit(tmp_path, corpus, small, smollm3):
    cases = [(small, {}, "uint16"), (small, {"dtype": "uint32"}, "int32"), (smollm3, {}, "int32")]
    cases += [(smollm3, {"format": "npy"}, "uint32")]
    for number, (tokenizer, options, dtype) in enumerate(cases):
        shard(corpus, tmp_path / str(number), tokenizer, **options)
        first = open_shards(tmp_path / str(number))[0]
        assert (first.dtype, first[-1]) == (dtype, tokenizer.eos_id)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "uint16"}, "uint16 cannot hold"),
        ({"dtype": "float32"}, "no dtype"),
        ({"separator": "<|nothing|>"}, "not a token"),
        ({"separator": "a", "eos": False}, "contradict"),
        ({"format": "zip"}, "no format"),
        ({"shard_tokens": 0}, "cannot hold 0"),
        ({"engine": "spark"}, "no engine"),
        ({"field": "body"}, 'line 1: no field "body"'),
        ({"field": "body", "skip_bad": True}, "every record is bad: .* line 1"),
        ({"chat": True}, 'line 1: no field "messages"'),
        ({"date": DAY}, "try chat=True"),
    ],
)
def test_a_refusal_leaves_nothing(tmp_path, corpus, smollm3, options, message):
    with pytest.raises(LexelError, match=message):
        shard(corpus, tmp_path / "out", smollm3, **options)
    assert not (tmp_path / "out").exists()


def test_a_tokenizer_without_eos_needs_a_choice(tmp_path, corpus, small):
    bare = from_definition(replace(runtime_of(small).definition, settings=Settings()))
    with pytest.raises(LexelError, match="no separator is given; try eos=False"):
        shard(corpus, tmp_path / "out", bare)


@pytest.mark.parametrize("options", [{"shard_tokens": 1e9}, {"field": 1}, {"threads": "2"}])
def test_wrong_types(tmp_path, corpus, small, options):
    with pytest.raises(TypeError):
        shard(corpus, tmp_path / "out", small, **options)


def test_an_empty_corpus_is_an_error(tmp_path, small):
    inputs = [saved(tmp_path / name, b"") for name in ("a.jsonl", "a.txt", "a.csv")]
    with pytest.raises(LexelError, match="empty"):
        shard(inputs, tmp_path / "out", small)


def test_shards_are_filled_with_whole_documents(tmp_path, small):
    path = saved(tmp_path / "a.jsonl", jsonl(["x" * n for n in (0, 25, 0, 4, 6, 1, 9, 11, 3)]))
    manifest = shard(path, tmp_path / "out", small, shard_tokens=10, bos=False, eos=False)
    sizes = [(one.documents, one.tokens) for one in manifest.shards]
    assert sizes == [(3, 25), (2, 10), (2, 10), (1, 11), (1, 3)]


@pytest.mark.parametrize("format", ["megatron", "npy"])
def test_the_output_depends_on_neither_threads_nor_units(
    tmp_path, corpus, smollm3, request, format
):
    options = {"shard_tokens": 2000, "dedup": True, "format": format}
    shard([corpus, corpus], tmp_path / "0", smollm3, threads=1, **options)
    request.getfixturevalue("small_units")
    for threads in (1, 2, 7):
        shard([corpus, corpus], tmp_path / str(threads), smollm3, threads=threads, **options)
        assert files_of(tmp_path / str(threads)) == files_of(tmp_path / "0")


def test_the_manifest_describes_every_file(tmp_path, corpus, small):
    shard(corpus, tmp_path / "out", small, shard_tokens=5000, format="npy")
    files = files_of(tmp_path / "out")
    manifest = json.loads(files.pop("manifest.json"))
    assert (manifest["version"], manifest["fingerprint"]) == (1, small.fingerprint)
    assert [(i["path"], i["size"]) for i in manifest["inputs"]] == [
        (str(corpus), corpus.stat().st_size)
    ]
    tokens = sum(len(text.encode()) + 2 for text in prose(200))
    assert (manifest["documents"], manifest["tokens"]) == (200, tokens)
    assert {name: facts for one in manifest["shards"] for name, facts in one["files"].items()} == {
        name: {"size": len(data), "xxh3": xxhash.xxh3_64_hexdigest(data)}
        for name, data in files.items()
    }


def test_dedup_keeps_the_first_of_each(tmp_path, small, small_units):
    texts = [f"document {n * n % 101}" for n in range(500)]
    path = saved(tmp_path / "a.jsonl", jsonl(texts))
    manifest = shard(path, tmp_path / "out", small, dedup=True)
    unique = list(dict.fromkeys(texts))
    assert documents(tmp_path / "out") == [[BOS, *text.encode(), EOS] for text in unique]
    assert manifest.duplicates == 500 - len(unique)


def test_skipped_records_are_listed(tmp_path, small, small_units):
    path = saved(tmp_path / "a.jsonl", (jsonl(prose(9)) + b"{\n") * 30)
    manifest = shard(path, tmp_path / "out", small, skip_bad=True)
    listed = map(json.loads, (tmp_path / "out/skipped.jsonl").read_text().splitlines())
    assert [(bad["file"], bad["line"]) for bad in listed] == [
        (str(path), line) for line in range(10, 301, 10)
    ]
    assert (manifest.documents, manifest.skipped) == (270, 30)
    with pytest.raises(LexelError, match="try skip_bad=True"):
        shard(path, tmp_path / "out", small)


def test_the_output_may_lie_among_the_inputs(tmp_path, small):
    saved(tmp_path / "a.jsonl", jsonl(TEXTS) + b"bad\n")
    first = shard(tmp_path, tmp_path / "out", small, skip_bad=True)
    assert shard(tmp_path, tmp_path / "out", small, skip_bad=True) == first


@pytest.mark.parametrize("name", ["shard-00003.bin", "manifest.json"])
def test_files_from_elsewhere_are_not_overwritten(tmp_path, corpus, small, name):
    saved(tmp_path / "out" / name, b"{}")
    with pytest.raises(LexelError, match=name):
        shard(corpus, tmp_path / "out", small)
    assert files_of(tmp_path / "out") == {name: b"{}"}


@pytest.mark.parametrize(("name", "format"), [("a.jsonl", "megatron"), ("a.parquet", "npy")])
def test_conversations_get_masks(tmp_path, smollm3, name, format):
    path = saved(tmp_path / "a.jsonl", jsonl(CONVERSATIONS * 2, "messages"))
    pq.write_table(pa.table({"messages": CONVERSATIONS * 2}), tmp_path / "a.parquet")
    options = {"chat": True, "date": DAY, "format": format, "shard_tokens": 300, "dedup": True}
    shard(path.with_name(name), tmp_path / "out", smollm3, **options)
    shards = open_shards(tmp_path / "out")
    shards.verify()
    prompts = [Chat(smollm3).encode(turns, now=datetime(2026, 1, 2)) for turns in CONVERSATIONS]
    assert documents(tmp_path / "out") == [prompt.ids for prompt in prompts]
    assert [shards.mask(n).tolist() for n in range(2)] == [p.assistant_mask for p in prompts]
    ids, mask = shards.windows(shards.manifest.tokens, masks=True)[0]
    learned = smollm3.decode(ids[np.flatnonzero(mask)])
    assert "Hello.<|im_end|>" in learned
    assert "Hi" not in learned


def test_a_conversation_brings_its_tools_and_variables(tmp_path, smollm3):
    tool = {"type": "function", "function": {"name": "add_up", "parameters": {}}}
    record = {"messages": CONVERSATIONS[0], "tools": [tool]}
    record["chat_template_kwargs"] = {"enable_thinking": False}
    path = saved(tmp_path / "a.jsonl", json.dumps(record).encode())
    shard(path, tmp_path / "out", smollm3, chat=True, eos=True)
    shards = open_shards(tmp_path / "out")
    assert "add_up" in smollm3.decode(shards[0])
    assert "/no_think" in smollm3.decode(shards[0])
    assert (shards[0][-1], shards.mask(0)[-1]) == (smollm3.eos_id, 0)


def test_parquet_lends_no_conversation_the_keys_of_another(tmp_path, smollm3):
    def record(name):
        schema = {"name": name, "parameters": {"properties": {name: {"type": "string"}}}}
        call = {"function": {"name": name, "arguments": {name: "x"}}}
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
        return {"messages": messages, "tools": [schema]}

    records = [record("left"), record("right")]
    now = datetime(2026, 1, 2)
    expected = [Chat(smollm3).encode(**one, now=now).ids for one in records]
    as_text = [{**one, "tools": json.dumps(one["tools"])} for one in records]
    for name, rows in {"objects": records, "text": as_text}.items():
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
        shard(tmp_path / "a.parquet", tmp_path / name, smollm3, chat=True, date=DAY)
        assert documents(tmp_path / name) == expected


@pytest.mark.parametrize("texts", [["a"], ["a", "b", "c"] * 9])
def test_a_file_that_changes_during_the_run_is_an_error(tmp_path, small, texts):
    path = saved(tmp_path / "a.jsonl", jsonl(["a", "b"]))
    with pytest.raises(LexelError, match=r"a\.jsonl: the file changed"):
        shard(path, tmp_path / "out", small, progress=lambda _: path.write_bytes(jsonl(texts)))


@pytest.mark.parametrize("name", ["part-0.gz", "a.jsonl.1"])
def test_json_lines_under_another_name_is_not_taken_for_text(tmp_path, small, name):
    data = jsonl(["a", "b"])
    path = saved(tmp_path / name, gzip.compress(data) if name.endswith(".gz") else data)
    with pytest.raises(LexelError, match='no field "body"'):
        shard(path, tmp_path / "out", small, field="body")
    assert shard(path, tmp_path / "records", small).documents == 2
    assert shard(path, tmp_path / "text", small, read_as="text").documents == 1


def test_a_licence_beside_records_is_no_document(tmp_path, small):
    saved(tmp_path / "in/a.jsonl", jsonl(["a"]))
    saved(tmp_path / "in/LICENSE.txt", b"Terms")
    assert shard(tmp_path / "in", tmp_path / "out", small).documents == 1


def test_a_bad_conversation_is_named_by_line(tmp_path, smollm3):
    records = [CONVERSATIONS[0], [{"role": "pirate", "content": "Arr"}], "text", [7], []]
    path = saved(tmp_path / "a.jsonl", jsonl(records, "messages"))
    with pytest.raises(LexelError, match=r"a\.jsonl line 2: .*pirate"):
        shard(path, tmp_path / "out", smollm3, chat=True)
    manifest = shard(path, tmp_path / "out", smollm3, chat=True, skip_bad=True)
    assert (manifest.documents, manifest.skipped) == (1, 4)


def test_a_tilde_means_home(tmp_path, small, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    shard([{"text": "ab"}], "~/out", small)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert documents("~/out") == documents(tmp_path / "home/out") == [[BOS, 97, 98, EOS]]
    assert next(iter(mix({"~/out": 1}, 4))).tolist() == [BOS, 97, 98, EOS]


def test_the_tokenizer_may_be_another_librarys(tmp_path, corpus, small_folder, small):
    live = tokenizers.Tokenizer.from_file(str(small_folder / "tokenizer.json"))
    assert shard(corpus, tmp_path / "out", live, eos=False).fingerprint == small.fingerprint
    assert len(open_shards(tmp_path / "out", tokenizer=live)) == 200


def test_a_path_may_spell_a_tokenizers_name(tmp_path):
    assert shard([{"text": "ab"}], tmp_path, Path("lexel-52k")).vocab_size == 52_000
