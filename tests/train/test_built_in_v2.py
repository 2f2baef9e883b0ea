"""The second vocabulary that ships. Its ids never change."""

import json
import random
import re
from itertools import accumulate, product

import pytest
import tokenizers

import lexel
from lexel.pipeline import patterns
from lexel.tokenizer import BUILT_IN, runtime_of
from lexel.train import run_gate, train
from lexel.train.gate_cases import ROUND_TRIPS
from lexel.train.recipe import DOMAINS, OPERATORS
from lexel.train.scores import morpheme_scores, read_gold
from tests.material import ROOT, corpus_texts, shared
from tests.random_text import random_texts


@pytest.fixture(scope="module")
def v2():
    return lexel.load("lexel-52k-v2")


@pytest.fixture(scope="module")
def phrases(v2):
    texts = (token.decode("latin-1") for token in v2.vocabulary()[10_512:])
    return list(filter(patterns.is_phrase, texts))


def test_the_fingerprint_and_sample_ids_are_those_that_shipped(v2):
    stored = json.loads((ROOT / "tests/stored/lexel-52k-v2.json").read_bytes())
    assert v2.fingerprint == stored["fingerprint"]
    assert {text: v2.encode(text) for text in stored["ids"]} == stored["ids"]


def test_it_has_the_layout_of_the_first_and_emits_every_learned_token(v2, built_in):
    tokens = v2.vocabulary()
    assert tokens[:10_512] == built_in.vocabulary()[:10_512] and len(tokens) == 52_000
    assert runtime_of(v2).settings == runtime_of(built_in).settings
    assert runtime_of(v2).kernel.has_scanner
    assert not any(c.isdigit() for c in b"".join(tokens[10_512:]).decode(errors="ignore"))
    assert v2.encode_batch(tokens[256:]).tolist() == [[id] for id in range(256, 52_000)]


def test_it_passes_the_gate():
    assert [check for check in run_gate("lexel-52k-v2")[1:] if not check.passed] == []


def test_no_context_cuts_an_operator(v2):
    contexts = ["", "a", " ", "\n", *"()<>.=-:|&!'*", "..", "--", " (", "self", "9"]
    pattern = re.compile("|".join(map(re.escape, OPERATORS)))
    for text in map("".join, product(contexts, OPERATORS, contexts)):
        ends = set(accumulate(len(v2.id_to_token(id)) for id in v2.encode(text)))
        for match in pattern.finditer(text):
            assert not ends.intersection(range(match.start() + 1, match.end())), text


def test_no_phrase_joins_a_chat_header_to_the_first_word(phrases):
    joins = re.compile(r"(system|user|assistant|tool)?\n[^\s]")
    assert not list(filter(joins.match, phrases))


def test_tokenizers_agrees_and_any_cut_heals(v2, phrases, tmp_path):
    v2.save_pretrained(tmp_path)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    rng = random.Random(0)
    joints = ["", "", " ", "  ", "\t", "s", "é", "7", "²", "\n", ".", "'s", "\u00a0", "<think>"]
    texts = ["".join(p + rng.choice(joints) for p in rng.sample(phrases, 12)) for _ in range(300)]
    for text in [*texts, *ROUND_TRIPS.values(), *random_texts(0, 200)]:
        ids = v2.encode(text)
        assert theirs.encode(text).ids == ids
        healed = v2.heal(text[: rng.randint(0, len(text))])
        assert healed.ids == ids[: len(healed.ids)]


def test_it_compresses_other_sources_better_than_smollm3(v2, smollm3):
    gains = []
    for texts in (corpus_texts(domain, "other") for domain in DOMAINS):
        gains.append(len(smollm3.encode_batch(texts).ids) / len(v2.encode_batch(texts).ids))
    assert min(gains) > 1 and sum(gains) / len(gains) > 1.15


def test_its_tokens_follow_morphemes(v2):
    assert morpheme_scores(v2, read_gold(shared("morphology/eng.word.dev.tsv")))["f1"] > 0.45


@pytest.mark.heavy
@pytest.mark.parametrize("name", BUILT_IN)
def test_each_recipe_makes_its_vocabulary(name, tmp_path):
    shared("corpus/wide")
    made = train(ROOT / f"recipes/{name}.toml", tmp_path)
    assert made.fingerprint == lexel.load(name).fingerprint
