"""Selection, with the real embedding model."""

import io
import json
from dataclasses import astuple
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexel
from lexel import LexelError
from lexel.corpus import select, shard
from lexel.corpus.selection import ranking, shortlist
from lexel.corpus.selection.leaks import Leaks, shares_found
from lexel.corpus.selection.ranking import DEFAULT_MODEL
from lexel.corpus.selection.shortlist import Candidate, Shortlist
from tests.cli import program
from tests.material import corpus_records, shared

ITEMS = ["Tom has 3 apples and buys 5 more. How many apples does he have?", "What is half of 18?"]
DOCUMENTS = {
    "cooking": "Simmer the onions in butter until they are soft, and season the soup.",
    "sums": "Anna has 4 apples and picks 2 more, so now she has 6 apples.",
    "leak": "Exercise 7. TOM has 3 apples and buys 5 more.\r\nHow many apples does he have? Eight.",
    "history": "The treaty of 1648 ended thirty years of war in Europe.",
    "halves": "To find half of a number such as 14, divide it by two.",
    "blank": " \n",
}


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.fixture
def benchmark(tmp_path):
    return jsonl(tmp_path / "bench.jsonl", [{"question": item, "answer": "1"} for item in ITEMS])


@pytest.fixture
def mixed(tmp_path):
    return jsonl(tmp_path / "mixed.jsonl", [{"id": k, "text": v} for k, v in DOCUMENTS.items()])


def test_the_best_are_taken_until_the_budget_is_met(tmp_path, mixed, benchmark):
    from sentence_transformers import SentenceTransformer

    out = tmp_path / "out.jsonl"
    everything = select(mixed, out, like=benchmark, tokens=10_000)
    ranked = records_in(out)
    assert {record["id"] for record in ranked[:2]} == {"sums", "halves"}
    assert (everything.documents, everything.considered, everything.leaked) == (4, 5, 1)
    model = SentenceTransformer(DEFAULT_MODEL)
    cosines = model.similarity(model.encode([r["text"] for r in ranked]), model.encode(ITEMS))
    assert [r["similarity"] for r in ranked] == pytest.approx(cosines.amax(1).tolist(), abs=0.01)

    first = lexel.load().count(ranked[0]["text"], add_special_tokens=False)
    for budget, documents in ((1, 1), (first, 1), (first + 1, 2)):
        assert select(mixed, out, like=benchmark, tokens=budget).documents == documents
        assert records_in(out) == ranked[:documents]


def test_records_of_any_shape_can_come_from_python(tmp_path):
    records = [{"instruction": text, "output": "Yes."} for text in DOCUMENTS.values()]
    like = ({"question": item} for item in ITEMS)
    assert select(records, out := tmp_path / "out.jsonl", like=like, tokens=1).leaked == 1
    assert records_in(out)[0]["instruction"] in (DOCUMENTS["sums"], DOCUMENTS["halves"])
    assert list(tmp_path.iterdir()) == [out]


def test_a_long_document_is_scored_by_more_than_its_start(tmp_path, benchmark):
    dull = (DOCUMENTS["history"] + " ") * 40
    texts = [dull * 2, dull + (DOCUMENTS["sums"] + " ") * 36]
    corpus = jsonl(tmp_path / "long.jsonl", [{"text": text} for text in texts])
    select(corpus, out := tmp_path / "out.jsonl", like=benchmark, tokens=1)
    assert [record["text"] for record in records_in(out)] == texts[1:]


def test_every_kind_of_file_is_read(tmp_path):
    (folder := tmp_path / "corpus").mkdir()
    (folder / "a.txt").write_text(DOCUMENTS["sums"])
    (folder / "b.CSV").write_text(f'text\r\n"{DOCUMENTS["halves"]}"\r\n', "utf-8-sig")
    pq.write_table(pa.table({"text": [DOCUMENTS["history"]], "raw": [b"x"]}), folder / "c.parquet")
    talks = [[{"role": "user", "content": text}] for text in ("Hello \ud800", ITEMS[1])]
    jsonl(folder / "d.jsonl", [{"messages": talk} for talk in talks])
    (tmp_path / "items.txt").write_text("\r\n\r\n".join(ITEMS), "utf-16")
    for _ in range(2):  # the second time, the output lies among the inputs
        chosen = select(folder, folder / "out.jsonl", like=tmp_path / "items.txt", tokens=10_000)
        assert (chosen.documents, chosen.leaked) == (4, 1)
    assert talks[0] in [record.get("messages") for record in records_in(folder / "out.jsonl")]
    assert shard(folder / "out.jsonl", tmp_path / "shards", "lexel-52k").documents == 4


def test_an_item_in_a_list_of_parts_is_a_leak(tmp_path, benchmark):
    picture = {"type": "image_url", "image_url": {"url": "apples.png"}}
    talks = [
        [{"role": "user", "content": [picture, {"type": "text", "text": text}]}]
        for text in (ITEMS[0], DOCUMENTS["sums"])
    ]
    corpus = jsonl(tmp_path / "talks.jsonl", [{"messages": talk} for talk in talks])
    chosen = select(corpus, out := tmp_path / "out.jsonl", like=benchmark, tokens=1000)
    assert (chosen.documents, chosen.leaked) == (1, 1)
    assert [record["text"] for record in records_in(out)] == [DOCUMENTS["sums"]]


def test_the_command_writes_the_same_on_ray(tmp_path, mixed, benchmark, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    select(mixed, tmp_path / "local.jsonl", like=benchmark, tokens=1000, threads=1)
    options = ["--like", benchmark, "--tokens", 1000, "--engine", "ray", "--threads", 1]
    done = program.run("select", mixed, *options, "--out", tmp_path / "ray.jsonl")
    assert (done.returncode, done.stdout) == (0, b""), done.stderr
    assert b"of the 1,000 tokens asked for" in done.stderr
    assert b"4 of 5 documents" in done.stderr
    assert records_in(tmp_path / "ray.jsonl") == records_in(tmp_path / "local.jsonl")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": 0}, "tokens"),
        (
            {"like_field": "prompt"},
            r'bench\.jsonl line 1: no field "prompt" .*try like_field=.question',
        ),
        ({"field": "body"}, r'mixed\.jsonl line 1: no field "body"'),
        ({"out": "mixed.jsonl"}, "is an input"),
        ({"out": "out.parquet"}, r"name a local \.jsonl file"),
        ({"model": "./absent"}, "no such file or folder"),
        ({"like": "mixed.jsonl"}, "every document holds a benchmark item"),
        ({"like": "empty.jsonl"}, "has no items"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(mixed, benchmark, monkeypatch, options, message):
    monkeypatch.chdir(folder := mixed.parent)
    jsonl(folder / "out.jsonl", ["earlier"])
    jsonl(folder / "empty.jsonl", [])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(LexelError, match=message):
        select(mixed, **{"out": "out.jsonl", "like": benchmark, "tokens": 9} | options)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9))), st.integers(1, 40))
def test_streaming_keeps_what_sorting_would(documents, budget):
    kept = Shortlist(budget, io.BytesIO())
    for number, (score, tokens) in enumerate(documents):
        kept.offer(Candidate([score], tokens, b"%d\n" % number))
    expected, total = [], 0
    for number, (_, tokens) in sorted(enumerate(documents), key=lambda entry: -entry[1][0]):
        if total < budget:
            expected.append(number)
            total += tokens
    assert [kept.read(entry) for entry in sorted(kept.entries, reverse=True)] == expected


def test_rescoring_finds_the_picks_behind_noisy_estimates_and_stops_early():
    random, kept, asked = Random(0), Shortlist(10**9, io.BytesIO()), []
    truth = [[random.gauss() for _ in range(3)] for _ in range(5000)]
    for scores in truth:
        estimates = [score + random.gauss(0, 0.4) for score in scores]
        kept.offer(Candidate(estimates, 10, json.dumps([scores]).encode() + b"\n"))
    picks = kept.rescored(lambda passages: asked.extend(passages) or passages, 1000)
    assert [pick.score for pick in picks] == [max(kept.read(pick)[0]) for pick in picks]
    assert len({pick.score for pick in picks} & set(sorted(map(max, truth))[-100:])) >= 95
    assert len(set(asked)) == len(asked) < 1500


def test_a_first_pass_leads_to_the_same_picks(tmp_path, benchmark, monkeypatch):
    fruit = [f"Ann has {n} apples and eats 2. How many are left?" for n in (3, 7, 9)]
    others = [f"{DOCUMENTS[kind]} ({n})" for kind in ("cooking", "history") for n in range(40)]
    records = [{"text": text} for text in [*others, *fruit, DOCUMENTS["leak"]]]
    whole = select(records, tmp_path / "a.jsonl", like=benchmark, tokens=30, exhaustive=True)
    for name in ("_FIRST_ROUND", "_LEADERS"):
        monkeypatch.setattr(shortlist, name, 3)
    monkeypatch.setattr(ranking, "_SMALL_CORPUS", 10)
    steps = []
    options = {"like": benchmark, "tokens": 30, "progress": lambda *step: steps.append(step)}
    quick = select(records, tmp_path / "b.jsonl", **options)
    assert astuple(quick) == pytest.approx(astuple(whole), abs=0.01)
    assert {record["text"] for record in records_in(tmp_path / "b.jsonl")} == set(fruit)
    assert 0 < sum(total for stage, _, total in steps if stage == "shortlist") < 20


@given(st.lists(st.text("ab", min_size=1, max_size=30)), st.text("ab", max_size=60), st.data())
def test_a_leak_is_any_item_anywhere(items, document, data):
    assert Leaks(items).found_in(document) == {item.encode() for item in items if item in document}
    if items:
        assert Leaks(items).found_in(document + data.draw(st.sampled_from(items)))


def test_a_leak_survives_reformatting_but_a_like_question_is_none():
    leaks = Leaks(["Janet’s ducks lay 16 eggs per day. How many are left?", "三加五等于几"])
    assert leaks.found_in("Q: janet's ducks lay 16 eggs\nper\xa0day.  How many are left?")
    assert leaks.found_in("请问三加五等于几呢")
    assert not leaks.found_in("Janet’s ducks lay 16 eggs per day. How many are sold?")


def test_a_leak_survives_other_punctuation_but_not_other_numbers():
    leaks = Leaks(["She sold 48 clips at 1.5 each. What is 48 - 6?"])
    assert leaks.found_in("She sold 48 clips at 1.5 each. What is 48 - 6")
    assert leaks.found_in("> She sold 48 clips\n> at 1.5 each.\n> What is 48 - 6?")
    assert leaks.found_in("She sold $48$ clips at $1.5$ each; what is $48 - 6$?")
    assert not leaks.found_in("She sold 48 clips at 15 each. What is 48 - 6?")
    assert not leaks.found_in("She sold 48 clips at 1.5 each. What is 48 + 6?")


def test_a_long_item_is_found_in_parts_and_a_short_one_only_whole():
    passage = " ".join(f"word{number}" for number in range(200))
    items = [passage, "What is 1 + 1?", "What is 2 + 2?", "?"]
    texts = [passage[:700].upper(), "what is 1 + 12?", "So, what is 2 +\n2?"]
    shares = list(shares_found(items, texts).values())
    assert shares == [pytest.approx(0.46, abs=0.02), 0, 1, 0]
    for text, share in [("What is 2+2.", 1), ("what is $2 + 2$?! 4", 1), ("What is 2 + 2.5?", 0)]:
        assert shares_found(items, [text])["What is 2 + 2?"] == share
    assert shares_found(items, [passage[:700], passage[700:]])[passage] > 0.9


@pytest.mark.heavy
def test_gsm8k_picks_mostly_math_from_the_mixed_corpus(tmp_path):
    out = tmp_path / "out.jsonl"
    tokenizer = lexel.load()
    total = select(shared("corpus/eval"), out, like=shared("gsm8k/train.jsonl"), tokens=50_000)
    math = {record["text"] for record in corpus_records("math")}
    chosen = records_in(out)
    of_math = sum(tokenizer.count(record["text"]) for record in chosen if record["text"] in math)
    assert of_math > total.tokens / 2
    assert not [record for record in chosen if record["source"] == "gsm8k-train"]
