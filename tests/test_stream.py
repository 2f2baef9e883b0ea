import random
from dataclasses import replace

from tests.native.small import SENTENCEPIECE, compiled, sentencepiece


def steps(tok, ids, **options):
    stream = tok.decode_stream(**options)
    return [*map(stream.step, ids), stream.finish()]


def test_a_character_comes_whole(smollm3):
    assert steps(smollm3, [9468, 99, 232]) == ["", "", "🦊", ""]
    assert steps(smollm3, [9468, 564]) == ["", "\ufffdok", ""]
    assert steps(smollm3, [9468]) == ["", "\ufffd"]


def test_the_prompt_is_context_only(smollm3):
    assert steps(smollm3, [232, 64], prompt_ids=[64, 9468, 99]) == ["🦊", "a", ""]


def test_skipping_special_tokens(smollm3):
    assert steps(smollm3, [128_012, 128_002], skip_special_tokens=True) == ["", "<think>", ""]


def test_any_ids_stream_to_their_text(smollm3):
    rng = random.Random(0)
    for _ in range(500):
        ids = [rng.randrange(rng.choice([256, 256, 128_256])) for _ in range(12)]
        assert "".join(steps(smollm3, ids)) == smollm3.decode(ids)


def test_only_the_first_space_of_a_text_is_stripped():
    definition = sentencepiece("a", [("\u2581", "a")], **SENTENCEPIECE[0])
    decoding = replace(definition.rules.decoding, strip_first_space=True)
    tok = compiled(replace(definition, rules=replace(definition.rules, decoding=decoding)))
    assert steps(tok, tok.encode("a a")) == ["a", " a", ""]
    assert steps(tok, tok.encode(" a")) == ["", " a", ""]
    assert steps(tok, tok.encode("a"), prompt_ids=tok.encode("a")) == [" a", ""]
