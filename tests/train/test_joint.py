"""`joint = true`: merges, whole pieces and phrases compete for the ids of all the ranges."""

import pytest
import tokenizers

from lexel import LexelError
from lexel.pipeline import patterns
from lexel.tokenizer import runtime_of
from lexel.train import ShortRangeWarning, train
from tests.train.corpora import RECIPE, code, documents, jsonl, prose, recipe_in, saved_files

pytestmark = pytest.mark.filterwarnings("error::lexel.train.ShortRangeWarning")

JOINT = "joint = true\n" + RECIPE.replace("exempt = 30", "")


def learned(tok, domain):
    tokens = enumerate(tok.vocabulary())
    return [token.decode("latin-1") for id, token in tokens if tok.domain_of(id) == domain]


def test_each_range_holds_its_own_words_and_phrases(tmp_path, trained):
    tok = train(recipe := recipe_in(tmp_path, JOINT), tmp_path / "out", threads=1)
    assert runtime_of(tok).settings == runtime_of(trained).settings
    assert runtime_of(tok).kernel.has_scanner
    for id in range(256, trained.vocab_size):
        assert tok.encode(tok.id_to_token(id)) == [id]
    assert all(map(patterns.is_phrase, learned(tok, "fgram")))
    assert " as well as" in learned(tok, "fgram") + learned(tok, "english")
    assert any(map(patterns.is_phrase, learned(tok, "code")))
    assert not any(" the" in token for token in learned(tok, "code"))
    text = prose(99) + code(99)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    assert theirs.encode(text).ids == tok.encode(text)

    jsonl(tmp_path / "english.jsonl", reversed(documents(prose)))
    train(recipe, tmp_path / "again", threads=3)
    assert saved_files(tmp_path / "again") == saved_files(tmp_path / "out")
    stages = []
    assert train(recipe, tmp_path / "again", progress=stages.append).fingerprint == tok.fingerprint
    assert all("kept" in stage for stage in stages[:-1])


def test_a_tiny_corpus_says_so_and_keeps_the_layout(tmp_path, trained):
    recipe = recipe_in(tmp_path, JOINT)
    jsonl(tmp_path / "english.jsonl", [{"text": "ab", "source": "one"}])
    jsonl(tmp_path / "code.jsonl", [{"text": "1"}])
    with pytest.warns(ShortRangeWarning):
        tok = train(recipe, tmp_path / "out")
    assert tok.vocab_size == trained.vocab_size and tok.count("ab") == 1


def test_no_words_are_exempt(tmp_path):
    with pytest.raises(LexelError, match=r"morphemes\.exempt: with joint = true"):
        train(recipe_in(tmp_path, "joint = true\n" + RECIPE), tmp_path / "out")
