import json
import random

import llguidance
import numpy as np
import pytest

import lexel
from lexel.errors import InputError
from lexel.integrations import llguidance_tokenizer
from tests.compat.side_by_side import T5
from tests.material import hub_folder

SCHEMA = {
    "type": "object",
    "properties": {"city of the": {"enum": ["Oslo", "Rome é"]}, "n": {"type": "boolean"}},
    "required": ["city of the", "n"],
    "additionalProperties": False,
}


def allowed(matcher):
    return np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)).tolist()


@pytest.mark.parametrize("name", ["smollm3", "lexel-52k"])
def test_any_allowed_path_gives_json_of_the_schema(name, smollm3):
    tok, rng = smollm3 if name == "smollm3" else lexel.load(name), random.Random(0)
    guide = llguidance_tokenizer(tok, vocab_size=tok.vocab_size + 7)
    grammar = llguidance.LLMatcher.grammar_from_json_schema(SCHEMA, {"whitespace_flexible": False})
    cities = set()
    for _ in range(8):
        matcher, ids = llguidance.LLMatcher(guide, grammar), []
        while not matcher.is_stopped():
            ids.append(rng.choice(allowed(matcher)))
            assert matcher.consume_token(ids[-1])
        cities.add(json.loads(tok.decode(ids))["city of the"])
        assert allowed(matcher) == sorted(tok.stop_ids)
    assert cities == {"Oslo", "Rome é"}


def test_a_marker_is_not_text(smollm3):
    guide = llguidance_tokenizer(smollm3)
    matcher = llguidance.LLMatcher(guide, "start: /.{9}/ <tool_call>")
    assert not set(allowed(matcher)) & set(smollm3.markers.values())
    assert matcher.consume_tokens(smollm3.encode("<think>ab", plain=True))
    assert allowed(matcher) == [smollm3.markers["<tool_call>"]]


def test_forced_text_gets_no_prefix_space_and_is_not_normalized():
    tok = lexel.load(hub_folder(T5))
    ids = llguidance_tokenizer(tok).tokenize_str("the  end")
    assert b"".join(map(tok.id_to_token, ids)) == b"the  end"
    with pytest.raises(InputError, match="stop_ids"):
        llguidance_tokenizer(tok, stop_ids=[])
