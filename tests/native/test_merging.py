"""The kernel merges as reference.py does, on any vocabulary."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexel import _kernel, reference
from lexel.definition import Definition, Rules
from lexel.models.spelling import SPACE_MARK, spell
from lexel.tokenizer import runtime_of
from tests.native.small import (
    BYTES,
    PRE_TOKENIZERS,
    SENTENCEPIECE,
    byte_level,
    compiled,
    model_of,
    on,
    random_merges,
    sentencepiece,
)
from tests.rounds import rounds


def check(definition, texts):
    tok = compiled(definition)
    assert runtime_of(tok).kernel.is_native
    wanted = [reference.encode(definition, text) for text in texts]
    for isa in _kernel.INSTRUCTION_SETS:
        other = on(isa, tok)
        assert [other.encode(text) for text in texts] == wanted
        assert other.encode_batch(texts).tolist() == wanted  # now from the cache


@settings(max_examples=rounds(60))
@given(
    seed=st.integers(0, 2**32),
    texts=st.lists(st.text("abc ", max_size=300) | st.binary(), max_size=8),
    whole=st.lists(st.text("abc", min_size=2, max_size=20), max_size=3),
)
def test_small_vocabularies(seed, texts, whole):
    merges = random_merges(random.Random(seed), "abcĠ", 40)
    check(byte_level(merges, whole=whole), [*texts, *whole])


@settings(max_examples=rounds(150))
@given(text=st.text() | st.binary(), plain=st.booleans())
def test_smollm3(smollm3, text, plain):
    assert smollm3.encode(text, plain=plain) == reference.encode(
        runtime_of(smollm3).definition, text, plain=plain
    )


@pytest.mark.parametrize("seed", range(rounds(12)))
def test_pieces_of_every_size(seed):
    rng = random.Random(seed)
    letters = "abc"[: rng.randint(1, 3)]
    merges = random_merges(rng, letters, rng.choice([5, 30, 200]), longest=rng.choice([4, 40, 600]))
    made = [left + right for left, right in merges] or ["a"]
    sizes = [13, 14, 15, 16, 32, 33, 63, 64, 255, 256, 257, 511, 3000]
    texts = ["".join(rng.choices(letters, k=size)) for size in sizes]
    texts += ["".join(rng.choices(made, k=size)) for size in (1, 2, 30)]
    texts += [rng.choice(made)[:5] * 700 + rng.choice(made)]
    check(byte_level(merges), texts)


@pytest.mark.parametrize("seed", range(rounds(60)))
def test_merges_within_and_across_wide_characters(seed):
    rng = random.Random(seed)
    characters = rng.sample("оаяé語話本ह🦊 x", rng.randint(2, 5))
    tokens, merges = {*BYTES}, []
    for _ in range(rng.choice([10, 40, 150])):  # each joins two tokens of a text so far
        parts = list(spell("".join(rng.choices(characters, k=3)).encode()))
        while len(parts) > 1:
            at = rng.randrange(len(parts) - 1)
            pair = parts[at], parts[at + 1]
            parts[at : at + 2] = ["".join(pair)]
            if pair not in merges and (parts[at] not in tokens or rng.random() < 0.2):
                merges.append(pair), tokens.add(parts[at])
                break
    for _ in range(rng.choice([0, 0, 5])):  # and some come before their own parts
        merges.insert(rng.randrange(len(merges)), merges.pop())
    texts = ["".join(rng.choices(characters, k=size)) for size in [*range(1, 25), 90, 400]]
    check(byte_level(merges), [*texts, *(text.encode()[1:-1] for text in texts[:12])])


def test_a_character_that_is_made_after_a_merge_that_takes_it():
    first, second, third = (spell(character.encode()) for character in "éжя")
    merges = [(first, second), tuple(second), tuple(third), (second, third), tuple(first)]
    check(byte_level(merges), ["éжя", "éж"])


@pytest.mark.parametrize("seed", range(rounds(3)))
def test_rows_that_share_a_backlog_and_repeat_its_words(seed):
    rng = random.Random(seed)
    definition = byte_level(random_merges(rng, "abc", 10))
    sizes = rng.choices([1, 3, 14, 31, 32, 33, 70], k=300)
    words = [" " + "".join(rng.choices("abc", k=size)) for size in sizes]
    ids = {word: reference.encode(definition, word) for word in words}
    rows = [rng.choices(words, k=rng.choice([0, 0, 1, 9, 9, 700])) for _ in range(150)]
    rows.insert(75, rng.choices([word for word in words if len(word) < 3], k=40_000))
    wanted = [[id for word in row for id in ids[word]] for row in rows]
    for isa in _kernel.INSTRUCTION_SETS:
        tok = on(isa, compiled(definition))
        tok.resize_cache(rng.choice([0, 1 << 20]))
        assert tok.encode_batch(["".join(row) for row in rows]).tolist() == wanted


def test_a_late_letter_that_changes_all_the_tokens_before_it():
    # Each pair outranks the one before it, so pairing starts from the end of the word.
    letters = [chr(0x4E00 + n) for n in range(1500)]
    merges = [(letters[n - 1], letters[n]) for n in range(len(letters) - 1, 0, -1)]
    word = "".join(letters)
    check(sentencepiece(letters, merges, **SENTENCEPIECE[1]), [word, word[:-1], word[:-1] * 5])


@pytest.mark.parametrize("seed", range(rounds(24)))
def test_sentencepiece(seed):
    rng = random.Random(seed)
    merges = random_merges(rng, ["a", "b", "é", "語", ".", "1", SPACE_MARK], 60)
    kinds = [*"aabbé語..1   \nx🦊", SPACE_MARK]
    texts = ["".join(rng.choices(kinds, k=rng.choice([0, 1, 5, 70, 400]))) for _ in range(20)]
    check(sentencepiece("abé語.1", merges, **SENTENCEPIECE[seed % 4]), [*texts, b"a\xff\xe8\xaab"])


@pytest.mark.parametrize("unknown", [{}, {"unk_id": 0}, {"unk_id": 0, "fuse_unk": True}])
def test_missing_bytes(unknown):
    model = model_of(["<unk>", *(byte for byte in BYTES if byte != "x")], [("a", "b")], **unknown)
    texts = ["axb", "x", "xx ab", "axxb" * 100, "x" * 300]
    check(Definition(model, Rules(pre_tokenizers=PRE_TOKENIZERS["GPT2"])), texts)


def test_a_tab_in_place_of_its_fallback_stays_native():
    """As in Gemma's files."""
    definition = sentencepiece("a", [], **SENTENCEPIECE[1])
    alphabet = ["\t" if token == "<0x09>" else token for token in definition.model.tokens]
    model = model_of(alphabet, [("\t", "\t")], byte_fallback=True)
    definition = Definition(model, definition.rules)
    assert runtime_of(compiled(definition)).kernel.is_native
    check(definition, ["a\t\t\t a\té", "\t" * 301, b"\t\xff\t"])


def test_an_unreachable_token_is_only_emitted_under_ignore_merges():
    merges = [("b", "c"), ("a", "b"), ("ab", "c")]
    assert len(compiled(byte_level(merges)).encode("abc")) == 2
    assert len(compiled(byte_level(merges, whole=["zz"])).encode("abc")) == 1
