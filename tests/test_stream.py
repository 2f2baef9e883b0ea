import random
from dataclasses import replace

import numpy
import pytest

from lexel.errors import InputError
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


def test_a_stream_holds_back_and_cuts_at_a_stop_string(smollm3):
    ids = [smollm3.encode(letter)[0] for letter in "aEbENDc"]
    assert steps(smollm3, ids, stop=["END"]) == ["a", "", "Eb", "", "", "", "", ""]
    assert steps(smollm3, ids[:5], stop="END") == ["a", "", "Eb", "", "", "EN"]
    assert steps(smollm3, ids, stop=None) == steps(smollm3, ids)
    stream = smollm3.decode_stream(prompt_ids=ids, stop="END")
    assert [(stream.step(id), stream.stopped)[1] for id in ids] == [False] * 5 + [True] * 2
    with pytest.raises(InputError, match="empty"):
        smollm3.decode_stream(stop=[""])


def test_unknown_ids_are_skipped_only_on_request(smollm3):
    labels = [-100, 13347, 128256, 1 << 70]
    assert smollm3.decode(labels, skip_unknown=True) == "Hi"
    assert smollm3.decode_batch(numpy.array([labels[:3]]), skip_unknown=True) == ["Hi"]
    with pytest.raises(InputError, match="-100"):
        smollm3.decode(labels)
