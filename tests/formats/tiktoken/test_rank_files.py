import random

import pytest
import tiktoken

import lexel
from lexel import LexelError
from lexel.errors import InputError
from lexel.formats.tiktoken.reader import from_ranks, read, read_ranks
from lexel.tokenizer import from_definition
from tests.formats.saving import assert_survives_saving
from tests.formats.tiktoken.rank_files import published, random_ranks, real_ranks, write_ranks
from tests.random_text import random_texts
from tests.rounds import rounds

BYTES = {bytes([byte]): byte for byte in range(256)}


@pytest.mark.parametrize("name", ["r50k_base", "cl100k_base", "o200k_base"])
def test_named_and_published_patterns_give_tiktokens_ids(name, tmp_path):
    pattern, special = published(name)["pat_str"], {"<|endoftext|>": 12_001, "<|x|>": 12_007}
    path = write_ranks(tmp_path / "ranks.tiktoken", real_ranks())
    tokenizer = lexel.load(path, pattern=name, special_tokens=special)
    theirs = tiktoken.Encoding(
        name, pat_str=pattern, mergeable_ranks=real_ranks(), special_tokens=special
    )
    texts = random_texts(name, 1500, extra=special)
    expected = [theirs.encode(text, allowed_special="all") for text in texts]
    assert tokenizer.encode_batch(texts).tolist() == expected
    assert (tokenizer.eos_id, tokenizer.vocab_size) == (12_001, theirs.n_vocab)
    by_regex = lexel.load(path, pattern=pattern, special_tokens=special)
    assert by_regex.fingerprint == tokenizer.fingerprint
    assert_survives_saving(tokenizer, tmp_path / "saved", texts[:200])


def test_a_possessive_count_keeps_its_meaning_when_saved(tmp_path):
    path = write_ranks(tmp_path / "ranks.tiktoken", real_ranks())
    tokenizer = lexel.load(path, pattern=r"\p{N}{1,3}+|\p{L}+$| +")
    ranks = real_ranks()
    assert tokenizer.encode("1100, x\nthe") == [ranks[t] for t in (b"110", b"0", b" ", b"the")]
    assert_survives_saving(tokenizer, tmp_path / "saved", random_texts(0, 200))


@pytest.mark.parametrize("seed", range(rounds(10)))
def test_ranks_in_any_order_merge_as_in_tiktoken(seed):
    ranks, rng = random_ranks(seed), random.Random(seed)
    theirs = tiktoken.Encoding("", pat_str=r"[^.]+", mergeable_ranks=ranks, special_tokens={})
    ours = from_definition(from_ranks(ranks, r"[^.]+", {}))
    for length in [*range(40), *range(40), 150, 700]:
        text = "".join(rng.choices("aaabbb  .", k=length)).replace(".", "." * (length < 100))
        assert ours.encode(text) == theirs.encode_ordinary(text), text


@pytest.mark.parametrize(
    ("name", "count"), [("r50k_base", 50_256), ("cl100k_base", 100_256), ("o200k_base", 199_998)]
)
def test_a_file_of_a_published_size_gets_its_special_tokens(name, count, tmp_path):
    ranks = BYTES | {id.to_bytes(3): id for id in range(256, count)}
    added = read(write_ranks(tmp_path / "r.tiktoken", ranks), pattern=name).rules.added
    assert {token.content: token.id for token in added} == published(name)["special_tokens"]
    assert read(write_ranks(tmp_path / "r.tiktoken", BYTES), pattern=name).rules.added == ()


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_is_the_same(codec, tmp_path):
    path = write_ranks(tmp_path / "Ranks.TIKTOKEN", BYTES | {b"ab": 256})
    text = "\n" + path.read_text().replace(" ", "\t").replace("\n", " \r\n\r\n") + "= 257"
    path.write_bytes(text.encode(codec))
    assert read_ranks(path) == BYTES | {b"ab": 256, b"": 257}
    assert lexel.load(path, pattern="gpt2").encode("abc") == [256, 99]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("YWI=", "line 257: expected a token in base64"),
        ("Y!I= 256", "line 257: expected"),
        ("YWI= 256 1", "line 257: expected"),
        ("YQ== 256", "line 257: b'a' already has a rank"),
        ("YWI= 5", "two tokens have the rank 5"),
        ("YWI= -1", "negative"),
        ("YWI= 99999999999", "limit of 1,000,000"),
        ("YWFh" * 2000 + " 256", "limit of 4,096"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    path = write_ranks(tmp_path / "ranks.tiktoken", BYTES)
    path.write_text(path.read_text() + line)
    with pytest.raises(LexelError, match=f"ranks.tiktoken.*{message}"):
        lexel.load(path, pattern="gpt2")


def test_what_a_file_lacks_is_asked_for(tmp_path):
    path = write_ranks(tmp_path / "ranks.tiktoken", BYTES)
    with pytest.raises(InputError, match="pattern="):
        lexel.load(path)
    with pytest.raises(InputError, match=r"no pattern is named 'cl100k'.*cl100k_base"):
        lexel.load(path, pattern="cl100k")
    with pytest.raises(InputError, match="the id 256 of '<b>' belongs to '<a>'"):
        lexel.load(path, pattern="gpt2", special_tokens={"<a>": 256, "<b>": 256})
    with pytest.raises(TypeError):
        read(path, pattern="gpt2", special_tokens=["<a>"])
    with pytest.raises(LexelError, match="255 of the 256 bytes have no rank"):
        lexel.load(write_ranks(path, {b"a": 0}), pattern="gpt2")


def test_mutated_files_are_refused_or_round_trip(tmp_path):
    path, rng = tmp_path / "ranks.tiktoken", random.Random(0)
    seed, worked = write_ranks(path, random_ranks(0)).read_bytes(), 0
    for _ in range(rounds(200)):
        at = rng.randrange(len(seed))
        stray = rng.choice([b"", b"\n", b" ", b"=", b"9", b"-", b"A", rng.randbytes(2)])
        path.write_bytes(seed[:at] + stray + seed[at + rng.randint(0, 2) :])
        try:
            tokenizer = from_definition(read(path, pattern="gpt2"))
        except LexelError as error:
            assert "\n" not in str(error)
            continue
        assert tokenizer.decode(tokenizer.encode("abba ab é")) == "abba ab é"
        worked += 1
    assert worked > 10
