"""`--plain` with a size: the bytes, the merges and the special tokens, and nothing else."""

import random
from collections import Counter
from itertools import pairwise

import pytest
import tokenizers

import lexel
from lexel import LexelError
from lexel.tokenizer import runtime_of
from lexel.train import ShortRangeWarning, train, train_from_counts
from lexel.train.word_counts import read_word_counts
from tests.rounds import rounds
from tests.train.corpora import code, documents, jsonl, prose

pytestmark = pytest.mark.filterwarnings("error::lexel.train.ShortRangeWarning")


def naive_tokens(counts, size):
    """BPE as it is usually told. Of pairs with one count, that of the earlier ids wins."""
    tokens, words = [bytes([b]) for b in range(256)], {w: list(w.encode()) for w in counts}
    while len(tokens) < size:
        pairs = Counter()
        for word, ids in words.items():
            for pair in pairwise(ids):
                pairs[pair] += counts[word]
        new = (pair for pair in pairs if tokens[pair[0]] + tokens[pair[1]] not in tokens)
        left, right = min(new, key=lambda pair: (-pairs[pair], pair))
        for ids in words.values():
            for at in range(len(ids)):
                if ids[at : at + 2] == [left, right]:
                    ids[at : at + 2] = [len(tokens)]
        tokens.append(tokens[left] + tokens[right])
    return tokens


@pytest.mark.parametrize("seed", range(rounds(3)))
def test_the_merges_are_those_of_naive_bpe(tmp_path, seed):
    rng = random.Random(seed)
    words = ("".join(rng.choices("aaabcé", k=rng.randint(1, 9))) for _ in range(60))
    counts = {word: rng.choice([1, 1, 2, 7]) for word in words}
    tok = train_from_counts(counts, tmp_path, vocab_size=330)
    assert tok.vocabulary() == naive_tokens(counts, 330)


def test_it_has_just_what_was_asked_for(tmp_path):
    corpus = jsonl(tmp_path / "a.jsonl", documents(prose) + documents(code))
    options = {"plain": True, "vocab_size": 500, "special_tokens": ["<eos>", "The"]}
    tok = train(corpus, tmp_path / "out", **options)
    assert (tok.vocab_size, dict(tok.markers), tok.eos_id) == (500, {"<eos>": 498, "The": 499}, 498)
    assert len(runtime_of(tok).definition.model.merges) == 500 - 256 - 2
    assert len(set(tok.vocabulary())) == 500 and tok.token_to_id("1234") is None
    theirs, text = tokenizers.Tokenizer.from_file(f"{tmp_path}/out/tokenizer.json"), prose(99)
    assert theirs.get_vocab_size() == 500
    assert theirs.encode(text + "<eos>🦊").ids == tok.encode(text + "<eos>🦊")
    assert tok.decode(tok.encode(text)) == text


def test_a_small_corpus_leaves_ids_unused(tmp_path):
    with pytest.warns(ShortRangeWarning, match="gave 1 of 3 tokens"):
        tok = train_from_counts({"ab": 1}, tmp_path, vocab_size=260, special_tokens=["<pad>"])
    assert tok.vocabulary()[256:] == [b"ab", b"", b"", b"<pad>"] and tok.pad_id == 259
    assert lexel.load(tmp_path).vocabulary() == tok.vocabulary()


def test_plain_in_the_52k_layout_adds_no_whole_words(tmp_path):
    (tmp_path / "a.txt").write_text("rehypothecated " + prose(0), "utf-8")
    with pytest.warns(ShortRangeWarning):
        tok = train(tmp_path / "a.txt", tmp_path / "out", plain=True)
    assert tok.vocab_size == 52_000 and tok.count("rehypothecated") > 1


def test_counts_do_not_overflow_32_bits(tmp_path):
    tok = train_from_counts({"ab": 2**32 + 1, "cd": 5}, tmp_path, vocab_size=257)
    assert tok.id_to_token(256) == b"ab"


def test_files_of_counts_are_added_up(tmp_path):
    (tmp_path / "a.json").write_text('{" the": 2, "a\\nb": 1}')
    (tmp_path / "b.txt").write_bytes(" the\t3\r\n\r\nof   4".encode("utf-16"))
    assert read_word_counts(sorted(tmp_path.iterdir())) == {" the": 5, "a\nb": 1, "of": 4}
    for line in ("of\tmany", "of\t50\t3", "of 50 3"):
        (tmp_path / "b.txt").write_text(f"the\t1\n{line}")
        with pytest.raises(LexelError, match=r"b\.txt line 2: (not a word, a tab|the count of)"):
            read_word_counts([tmp_path / "b.txt"])


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ({"ab": -1}, {}, "is negative"),
        ({"ab": 2**63}, {}, "stand for more than"),
        ({"ab": 0}, {}, "no word to train on"),
        ({"ab": 1}, {"vocab_size": 256, "special_tokens": ["<a>"]}, "must be from 257"),
        ({"ab": 1}, {"special_tokens": ["<a>", "<a>"]}, "is there twice"),
        ({"ab": 1}, {"special_tokens": ["a"]}, "must be text of 2 to"),
    ],
)
def test_bad_input_is_named(tmp_path, counts, options, message):
    with pytest.raises(LexelError, match=message):
        train_from_counts(counts, tmp_path, **options)
