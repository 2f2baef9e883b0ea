import json
import random
import re
import shutil
from itertools import accumulate, groupby, product

import pytest
import tokenizers

import lexel
from lexel import LexelError, reference
from lexel.corpus.engines import LocalEngine
from lexel.corpus.read.inputs import find_sources
from lexel.tokenizer import runtime_of
from lexel.train import ShortRangeWarning, extend, run_gate, train
from lexel.train.counts import MAX_SOURCES, Counting, Cutter, tally
from lexel.train.documents import map_documents
from lexel.train.recipe import Corpus
from lexel.train.scores import morpheme_scores
from tests.material import SMOLLM2, hub_folder
from tests.train.corpora import (
    RECIPE,
    STEMS,
    code,
    documents,
    jsonl,
    prose,
    recipe_in,
    saved_files,
)

pytestmark = pytest.mark.filterwarnings("error::lexel.train.ShortRangeWarning")


def learned(tok, domain):
    return [token for id, token in enumerate(tok.vocabulary()) if tok.domain_of(id) == domain]


def test_the_ranges_follow_the_recipe_and_each_token_is_emitted(trained):
    domains = groupby(map(trained.domain_of, range(trained.vocab_size)))
    assert [(name, len(list(ids))) for name, ids in domains] == [
        *(("byte", 256), ("integer", 10_000), ("special", 256)),
        *(("english", 260), ("code", 60), ("fgram", 12)),
    ]
    assert list(trained.markers)[63:66] == ["<|skill:law|>", "<|tool_pause|>", "<|reserved:2|>"]
    for id in range(256, trained.vocab_size):
        assert trained.encode(trained.id_to_token(id)) == [id]
    assert b" as well as" in learned(trained, "fgram")
    assert b" as well" not in learned(trained, "fgram")  # it would save nothing more
    assert b">(" in learned(trained, "code")


def test_a_new_vocabulary_is_native_and_passes_the_gate(trained, trained_folder):
    assert runtime_of(trained).kernel.is_native
    assert [c for c in run_gate(trained_folder)[1:] if not c.passed] == []


def test_the_morpheme_rule_puts_boundaries_between_morphemes(tmp_path):
    gold = [[stem, suffix] for stem in STEMS[:20] for suffix in ("s", "ing", "ed", "less")]

    def recall(strength):
        text = RECIPE.replace("exempt = 30", f"exempt = 0\nstrength = {strength}")
        return morpheme_scores(train(recipe_in(tmp_path, text), tmp_path / "out"), gold)["recall"]

    assert recall(5) > 0.95 and recall(0) < 0.7


def test_threads_and_the_order_of_documents_change_nothing(tmp_path, trained_folder, monkeypatch):
    monkeypatch.setattr("lexel.train.documents._UNIT_BYTES", 5000)
    recipe = recipe_in(tmp_path)
    jsonl(tmp_path / "english.jsonl", reversed(documents(prose)))
    for threads in (1, 5):
        train(recipe, tmp_path / str(threads), threads=threads)
        assert saved_files(tmp_path / str(threads)) == saved_files(trained_folder)


def test_ray_gives_the_same_bytes(tmp_path, trained_folder, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    train(recipe_in(tmp_path), tmp_path / "out", engine="ray", threads=1)
    assert saved_files(tmp_path / "out") == saved_files(trained_folder)


def test_ties_do_not_depend_on_order(tmp_path):
    fingerprints = set()
    for texts in (["xy", "pq"], ["pq", "xy"]):
        path = jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts * 2])
        with pytest.warns(ShortRangeWarning):
            fingerprints.add(train(path, tmp_path / texts[0], plain=True).fingerprint)
    assert len(fingerprints) == 1


def test_a_stopped_run_resumes_and_a_change_redoes_only_what_follows(tmp_path, trained_folder):
    recipe, out = recipe_in(tmp_path), tmp_path / "out"

    def stop(stage):
        if stage == "code range":
            raise KeyboardInterrupt

    def redone():
        stages = []
        train(recipe, out, progress=stages.append)
        return [stage for stage in stages[:-1] if "kept" not in stage]

    with pytest.raises(KeyboardInterrupt):
        train(recipe, out, progress=stop)
    assert saved_files(out) == {}
    [morphemes] = out.glob("stages/morphemes/value.zip")
    morphemes.write_bytes(morphemes.read_bytes().replace(b"ing", b"ong", 1))
    assert redone() == ["morphemes", "code range", "fgram range"]
    assert saved_files(out) == saved_files(trained_folder)

    recipe.write_text(RECIPE.replace("fgram = 12", "fgram = 9"))
    assert redone() == ["fgram range"]
    jsonl(tmp_path / "code.jsonl", documents(code, 25))
    assert redone() == ["counts 2 code", "english range", "code range", "fgram range"]
    assert len(list(out.glob("stages/[!.]*"))) == 6


def test_a_small_corpus_says_so_and_keeps_the_layout(tmp_path):
    (tmp_path / "notes.txt").write_text(prose(0, 200), "utf-8")
    with pytest.warns(ShortRangeWarning) as caught:
        tok = train(tmp_path / "notes.txt", tmp_path)
    messages = [str(warning.message) for warning in caught]
    assert "too small to fill the english range" in messages[0] and "of 40,000" in messages[0]
    assert "fgram" in messages[1]
    assert (tok.vocab_size, tok.id_to_token(50_512) in learned(tok, "fgram")) == (52_000, True)
    assert tok.vocabulary()[50_000] == b"" and 50_000 not in tok.encode("<unused 50000>")
    assert lexel.load(tmp_path / "tokenizer.json").vocabulary() == tok.vocabulary()
    exported = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert exported.get_vocab_size() == 52_000
    assert exported.encode(prose(9)).ids == tok.encode(prose(9))


def test_results_inside_the_corpus_folder_are_not_trained_on(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    jsonl(tmp_path / "tokenizer-notes.jsonl", [{"text": prose(0)}])
    with pytest.warns(ShortRangeWarning):
        first, second = (train("~", "~", plain=True) for _ in range(2))
    assert first.fingerprint == second.fingerprint and first.token_to_id(" well")
    assert (tmp_path / "stages").is_dir()


def test_a_conversation_gives_the_text_of_its_turns_and_their_parts(tmp_path):
    parts = [{"type": "text", "text": "b"}, {"type": "image_url"}, {"type": "text", "text": "c"}]
    turns = [{"content": "a"}, {"content": None}, {"content": parts}]
    files = find_sources(jsonl(tmp_path / "chat.jsonl", [{"messages": turns}]))
    assert list(map_documents(list, files, None)) == [[(b"", b"a\n\nb\n\nc")]]


def test_boilerplate_does_not_become_a_phrase(tmp_path):
    recipe = recipe_in(tmp_path)
    notice = "Copying is a sin and to be paid for in the end.\n" * 30
    records = [record | {"text": notice + record["text"]} for record in documents(prose)]
    rng = random.Random(0)
    chant = " ".join(f"yo ho {rng.randrange(999)}" for _ in range(3000))
    jsonl(tmp_path / "english.jsonl", [*records, {"text": chant, "source": "one song"}])
    phrases = b"|".join(learned(train(recipe, tmp_path / "out"), "fgram"))
    assert b" as well as" in phrases and not re.search(b"sin|paid|yo ho", phrases)


def test_a_recipes_own_operators_are_never_cut(tmp_path):
    operators = ["<<=", "==", "=>", "**"]
    tok = train(
        recipe_in(tmp_path, f"operators = {json.dumps(operators)}\n{RECIPE}"), tmp_path / "o"
    )
    for operator, before, after in product(
        operators, ["a", " ", "(", "::"], ["b", " 1", ">(", "\n"]
    ):
        ends = accumulate(len(tok.id_to_token(id)) for id in tok.encode(before + operator + after))
        assert not {*ends} & {*range(len(before) + 1, len(before + operator))}


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([{"text": ""}], {}, "no text to train on"),
        ([{"body": "a"}], {}, 'line 1: no field "text"'),
        ([{"text": "a"}], {"engine": "spark"}, "no engine"),
    ],
)
def test_bad_input_is_one_line(tmp_path, records, options, message):
    with pytest.raises(LexelError, match=message):
        train(jsonl(tmp_path / "a.jsonl", records), tmp_path / "out", **options)


def test_thousands_of_sources_are_counted_in_bounded_memory(tmp_path, monkeypatch):
    records = [{"text": f"the {STEMS[n % 60]}{STEMS[n // 60]}", "source": n} for n in range(3000)]
    files = find_sources(jsonl(tmp_path / "a.jsonl", records))
    corpus, cutter = Corpus(source_field="source"), Cutter(lexel.load())
    found = tally(cutter, corpus, files, LocalEngine(1), Counting(1 << 20))
    assert found.size == 6000 and MAX_SOURCES < len(found.by_source) <= 2 * MAX_SOURCES
    assert len({source for _, source, _ in found.sample}) == len(found.by_source)
    monkeypatch.setattr("lexel.train.counts.CORPUS_BYTES", 200_000)
    assert 0 < tally(cutter, corpus, files, LocalEngine(1), Counting()).size < 6000


def check_extension(base, folder, add):
    tok = extend(base, jsonl(folder / "new.jsonl", documents(code)), folder / "out", add=add)
    assert tok.vocab_size == base.vocab_size + add
    assert tok.vocabulary()[: base.vocab_size] == base.vocabulary()
    assert tok.markers == base.markers and tok.stop_ids == base.stop_ids
    for id in range(base.vocab_size, tok.vocab_size):
        assert tok.encode(tok.id_to_token(id), add_special_tokens=False) == [id]
    text = code(99) + "<|im_end|>"
    assert tok.count(text) < 0.9 * base.count(text)
    exported = tokenizers.Tokenizer.from_file(str(folder / "out" / "tokenizer.json"))
    assert (
        exported.encode(text).ids
        == tok.encode(text)
        == reference.encode(runtime_of(tok).definition, text)
    )
    return tok


def test_smollm3_is_extended_without_moving_an_id(tmp_path, smollm3):
    assert check_extension(smollm3, tmp_path, 100).encode("Hello, world!") == [9906, 11, 1917, 0]


def test_a_vocabulary_without_ignore_merges_is_extended_by_merges_alone(tmp_path):
    base = lexel.load(hub_folder(SMOLLM2))
    model = runtime_of(check_extension(base, tmp_path, 100)).definition.model
    assert len(model.merges) == len(runtime_of(base).definition.model.merges) + 100


def test_a_vocabulary_with_a_normalizer_is_extended_on_normalized_text(tmp_path, trained_folder):
    shutil.copy(trained_folder / "tokenizer.json", tmp_path)
    content = json.loads((tmp_path / "tokenizer.json").read_bytes())
    content["normalizer"] = {"type": "Lowercase"}
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    base = lexel.load(tmp_path / "tokenizer.json")
    corpus = jsonl(tmp_path / "a.jsonl", [{"text": "QUIXOTIC"}] * 9)
    with pytest.warns(ShortRangeWarning, match="of the 50 new tokens") as caught:
        tok = extend(base, corpus, tmp_path / "out", add=50)
    assert caught[0].filename == __file__
    assert [tok.id_to_token(id) for id in tok.encode("Quixotic")] == [b"quixotic"]


def test_extending_the_52k_layout_keeps_its_phrases_and_domains(tmp_path, trained):
    tok = check_extension(trained, tmp_path, 100)
    assert runtime_of(tok).kernel.is_native and tok.encode(" as well as") == trained.encode(
        " as well as"
    )
    assert [tok.domain_of(trained.vocab_size + n) for n in (-1, 0)] == ["fgram", "text"]
    with pytest.raises(LexelError, match="must be from 1 to"):
        extend(trained, tmp_path / "new.jsonl", tmp_path / "out", add=0)
    with pytest.raises(LexelError, match="a recipe cannot extend"):
        extend(trained, tmp_path / "recipe.toml", tmp_path / "out", add=5)
