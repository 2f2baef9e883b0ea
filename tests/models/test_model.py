"""The seam: a model of another kind needs nothing outside `models/` to run in Python."""

from dataclasses import dataclass

import pytest
import tokenizers

from lexel import reference
from lexel.compiler import serialization
from lexel.compiler.description import describe
from lexel.definition import AddedToken, Decoding, Definition, Rules, Split
from lexel.errors import UnsupportedError
from lexel.formats.gguf.own_keys import tokenizer_metadata
from lexel.models import MODELS, Model
from lexel.models.spelling import as_bytes
from lexel.tokenizer import from_definition
from tests.naive_offsets import naive_offsets
from tests.random_text import random_texts


@dataclass(frozen=True)
class WholeWords(Model):
    KIND = "WholeWords"
    takes_whole_words = True

    def tokenize(self, word):
        return [self.ids.get(word, self.unk_id)]

    def spans(self, word, ids):
        return [(0, len(as_bytes(word)))]

    def spell_out(self, word):
        return []


MODEL = WholeWords(("?", "the", "café", "a"), unk_id=0)
RULES = Rules(
    added=(AddedToken(4, "<m>", special=True),),
    pre_tokenizers=(Split(" ", "Removed", is_regex=False),),
    decoding=Decoding(byte_level=False),
)
DEFINITION = Definition(MODEL, RULES)


def test_its_ids_and_offsets_are_the_references():
    theirs = tokenizers.Tokenizer(tokenizers.models.WordLevel(MODEL.ids, "?"))
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Split(" ", "removed")
    theirs.add_special_tokens(["<m>"])
    for text in random_texts("words", 100, extra=[" the ", " café ", "<m>"]):
        wanted = theirs.encode(text)
        assert reference.encode(DEFINITION, text) == wanted.ids
        assert naive_offsets(DEFINITION, text) == (wanted.ids, wanted.offsets)


def test_it_is_stored_and_described(monkeypatch):
    monkeypatch.setattr(serialization, "MODELS", (*MODELS, WholeWords))
    stored = {"type": "WholeWords", "tokens": list(MODEL.tokens), "unk_id": 0}
    assert serialization.load_record(stored, Model) == MODEL
    assert serialization.dump_record(MODEL) == {**stored, "tokens": MODEL.tokens}
    assert describe(DEFINITION)["kind"] == "character-level WholeWords"


def test_a_job_that_needs_bpe_says_so():
    with pytest.raises(
        UnsupportedError, match="needs a BPE vocabulary, and this one is WholeWords"
    ):
        tokenizer_metadata(DEFINITION)


def test_a_model_without_tables_is_not_taken_for_a_damaged_one():
    with pytest.raises(UnsupportedError, match="no tables for a WholeWords model"):
        from_definition(DEFINITION)
