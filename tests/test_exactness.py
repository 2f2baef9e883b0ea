"""SmolLM3's ids are those of tokenizers 0.23, on each instruction set."""

import random
import string

import pytest

from lexel import _kernel
from tests.material import corpus_records, corpus_texts
from tests.native.small import every_instruction_set, on
from tests.random_text import CODE_POINTS, random_bytes, random_texts
from tests.rounds import rounds

DOMAINS = ["english", "code", "math", "debug", "finance", "multilingual"]
CONTEXTS = ["a{0}b {0}{0}1\n", "x  {0} 1{0}23.{0}'{0}e\n"]


@pytest.fixture
def check(smollm3, smollm3_reference):
    def check(texts):
        wanted = [row.ids for row in smollm3_reference.encode_batch_fast(texts)]
        for isa in _kernel.INSTRUCTION_SETS:
            rows = on(isa, smollm3).encode_batch(texts).tolist()
            wrong = [text for text, a, b in zip(texts, rows, wanted, strict=True) if a != b]
            assert not wrong, (isa, wrong[0][:300])

    return check


@pytest.mark.parametrize("part", ["eval", pytest.param("train", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("domain", [*DOMAINS, "chat"])
def test_corpus(check, domain, part):
    if domain == "chat":
        check(
            [
                turn["content"] or ""
                for row in corpus_records(domain, part)
                for turn in row["messages"]
            ]
        )
    else:
        check(corpus_texts(domain, part))


def in_context(context, characters):
    steps = range(0, len(characters), 256)
    return ["".join(map(context.format, characters[first : first + 256])) for first in steps]


@pytest.mark.parametrize("context", CONTEXTS)
def test_every_code_point_of_the_planes_in_use(check, context):
    in_use = [c for c in CODE_POINTS if c < "\U00020100" or "\U000e0000" <= c < "\U000e0200"]
    check(in_context(context, in_use))


@pytest.mark.parametrize(
    "context", ["{}", *(pytest.param(context, marks=pytest.mark.heavy) for context in CONTEXTS)]
)
def test_every_code_point(check, context):
    check(in_context(context, CODE_POINTS))


def test_every_vocabulary_entry(check, smollm3):
    check([token.decode(errors="replace") for token in smollm3.vocabulary()])


def test_random_text(check, smollm3):
    markers = ["<|im_end|>", "<think>", "</code>", "<|reserved_special_token_7|>"]
    check(random_texts(0, rounds(4000), length=60, extra=markers))


def test_long_runs(check):
    rng = random.Random(0)
    runs = [run * 30_000 for run in ["a", " ", "語", "\n", "ab", " \n", "-=", "🦊", "7"]]
    alphabets = [string.ascii_lowercase, string.punctuation, " \t\n", "日本語の文章", "абвгде"]
    check(runs + ["".join(rng.choices(alphabet, k=30_000)) for alphabet in alphabets])


@every_instruction_set
def test_runs_of_a_megabyte(smollm3, isa):
    tok = on(isa, smollm3)
    assert tok.encode("=" * 200_000) == [8315] * 3125
    for run, size in [("a", 8), (" ", 128)]:
        assert tok.encode(run * 2**20) == [tok.token_to_id(run * size)] * (2**20 // size)


def test_a_prompt_of_the_greatest_length(smollm3):
    assert smollm3.encode(" word" * 131_072) == [smollm3.token_to_id(" word")] * 131_072


@every_instruction_set
def test_any_bytes_round_trip(smollm3, isa):
    tok, rng = on(isa, smollm3), random.Random(0)
    for _ in range(rounds(300)):
        for data in (rng.randbytes(rng.randrange(400)), random_bytes(rng)):
            ids = tok.encode(data)
            assert tok.decode_bytes(ids) == data
            assert tok.decode(ids) == data.decode(errors="replace")


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("Hello, world!", [9906, 11, 1917, 0]),
        ("x  \x85y", [87, 256, 116360, 88]),
        ("x  \x1cy", [87, 220, 220, 216, 88]),
        ("if a:\n    pass", [333, 264, 512, 262, 1522]),
        ("\u0939\u0948\u0964", [95048, 100436]),
        ("20481", [7854, 5932]),
        ("\xb21234", [30556, 717, 1958]),
        (" jeho", [101503]),
        (" việc", [100769]),
        ("#definee", [1467, 68]),
        ("a\ud800b", [64, 5809, 65]),
        ("", []),
    ],
    ids=ascii,
)
def test_known_ids_from_every_call(smollm3, text, ids):
    assert smollm3.encode(text) == ids
    assert smollm3.encode_fast(text).tolist() == ids
    assert smollm3.encode_batch([text]).tolist() == [ids]
    assert smollm3.encode_with_offsets(text)[0] == ids
    assert smollm3.count(text) == len(ids)


def test_each_width_of_str_equals_its_bytes(smollm3):
    rng = random.Random(0)
    for kinds in ["a é\xff", "a é語\u07ff\u0800\uffff\ud7ff", "aé語\ud800\udfff", "aaaa語🦊\udc00"]:
        for size in range(70):
            text = "".join(rng.choices(kinds, k=size))
            valid = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in text)
            assert smollm3.encode(text) == smollm3.encode(valid.encode())
            assert smollm3.decode(smollm3.encode(text)) == valid


def test_offsets(smollm3, smollm3_reference):
    assert smollm3.encode_with_offsets("a 🦊!")[1] == [(0, 1), (1, 3), (2, 3), (2, 3), (3, 4)]
    for text in random_texts(1, rounds(500), extra=["<|im_end|>", "<think>"]):
        wanted = smollm3_reference.encode(text)
        assert smollm3.encode_with_offsets(text) == (wanted.ids, wanted.offsets)
        assert smollm3.encode_with_offsets(text, max_tokens=3) == (
            wanted.ids[:3],
            wanted.offsets[:3],
        )
        ids, spans = smollm3.encode_with_offsets(text.encode())
        assert [text.encode()[a:b] for a, b in spans] == list(map(smollm3.id_to_token, ids))
