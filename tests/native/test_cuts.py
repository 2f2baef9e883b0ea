"""Cutting a text for threads, blocks and `max_tokens` never changes an id."""

import random
from dataclasses import replace

import pytest

import lexel
from lexel import reference
from lexel.definition import AddedToken, ByteLevel, PostProcessor, UnicodeForm
from lexel.models.spelling import SPACE_MARK, spell
from lexel.tokenizer import runtime_of
from tests.material import hub_folder
from tests.native.small import (
    PRE_TOKENIZERS,
    SENTENCEPIECE,
    byte_level,
    compiled,
    merges_in,
    sentencepiece,
)
from tests.random_text import random_text
from tests.random_tokenizers import MODELS, random_tokenizer, save, texts_for
from tests.rounds import heavy, rounds

CONTENTS = ["<m>", "a b", "the", "7.", "b", " <n>", "\xe9!", "  ", "=\u0338"]


def random_definition(rng):
    sample = "".join(random_text(rng, extra=CONTENTS) for _ in range(15))
    if rng.random() < 0.3:
        sample = sample.replace(" ", SPACE_MARK).replace("<", "")
        merges = merges_in(rng, sample, 150)
        definition = sentencepiece(sorted(set(sample)), merges, **rng.choice(SENTENCEPIECE))
    else:
        prefixed = (ByteLevel(add_prefix_space=True, use_regex=True),)
        definition = byte_level(
            merges_in(rng, spell(sample.encode()), 300),
            pre_tokenizers=rng.choice([*PRE_TOKENIZERS.values(), prefixed, prefixed]),
            normalizers=(UnicodeForm("NFC"),) * rng.randint(0, 1),
        )
    added = tuple(
        AddedToken(definition.vocab_size + n, content, *(rng.random() < 0.25 for _ in range(5)))
        for n, content in enumerate(rng.sample(CONTENTS, rng.randint(0, 5)))
    )
    post_processor = rng.choice([PostProcessor(), PostProcessor((1,), (2, 3))])
    return replace(
        definition, rules=replace(definition.rules, added=added, post_processor=post_processor)
    )


@pytest.mark.parametrize("seed", range(rounds(60)))
def test_max_tokens_gives_the_first_ids(seed):
    rng = random.Random(seed)
    definition = random_definition(rng)
    tok = compiled(definition)
    for _ in range(8):
        text = random_text(rng, 80, extra=CONTENTS)
        wanted = reference.encode(definition, text)
        for form in (text, text.encode()):
            assert tok.encode(form) == wanted
            for limit in range(len(wanted) + 2) if runtime_of(tok).kernel.is_native else [3]:
                assert tok.encode(form, max_tokens=limit) == wanted[:limit]


# Seed 0 splits by a pattern, 1 adds a prefix space, and 5 marks spaces as SentencePiece does.
@pytest.mark.parametrize("seed", [0, 1, *map(heavy, (2, 3, 4)), *range(5, rounds(6))])
def test_one_text_on_several_threads(seed):
    rng = random.Random(seed)
    definition = random_definition(rng)
    tok = compiled(definition)
    text = "".join(rng.choices([random_text(rng, extra=CONTENTS) for _ in range(200)], k=9000))
    assert len(text) > 200_000
    wanted = reference.encode(definition, text)
    assert tok.encode(text, threads=1) == wanted
    assert tok.encode(text.encode(), threads=5) == wanted
    assert tok.count(text, threads=3) == len(wanted)
    rows = tok.encode_batch(["", text, "a", text, ""], threads=4).tolist()
    assert rows == [tok.encode(""), wanted, tok.encode("a"), wanted, tok.encode("")]


def any_kind(seed, folder):
    """A tokenizer of any model and steps, and the reference's."""
    theirs = random_tokenizer(seed, usual=seed % 2 == 0, model=MODELS[1 + seed % 4])
    return lexel.load(save(theirs, folder)), theirs


@pytest.mark.parametrize("seed", range(rounds(4)))
def test_any_kind_of_tokenizer_on_several_threads(seed, tmp_path):
    tok, theirs = any_kind(seed, tmp_path)
    text = "".join(random.Random(seed).choices(texts_for(theirs, seed, 200), k=6500))
    assert len(text) > 140_000
    wanted = theirs.encode(text)
    assert tok.encode_with_offsets(text) == (wanted.ids, wanted.offsets)
    assert tok.encode(text.encode(), threads=3) == wanted.ids


@pytest.mark.parametrize(
    "model", ["google-bert/bert-base-uncased", "google-t5/t5-small", "google/flan-t5-small"]
)
@pytest.mark.parametrize("words", ["one two ", "\u4f60\u597d\u3002\n", "\u043c\u0438\u0440 "])
def test_max_tokens_reads_only_the_start(model, words):
    """Without a cut, this text would be refused as too long."""
    tok = lexel.load(hub_folder(model))
    text = (words * 1000).encode() + bytes(257 << 20)
    assert tok.encode(text, max_tokens=20) == tok.encode(words * 1000)[:20]
