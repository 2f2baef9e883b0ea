import json

import numpy as np
import pytest

from lexel import LexelError
from lexel.chat import Chat
from lexel.chat.request import read_request


def talk(*texts, first="user"):
    roles = [first, *(["assistant", "user"] if first == "user" else ["user", "assistant"]) * 9]
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def sharegpt(*turns):
    return [{"from": speaker, "value": text} for speaker, text in turns]


QA, SYSTEM = talk("Q", "A"), [{"role": "system", "content": "S"}]
TURNS = sharegpt(("human", "Q"), ("gpt", "A"))
LATER = [QA[0], QA[1] | {"weight": 0}, *talk("R", "B")]
BAD = [{"role": "assistant", "content": "X"}]
CEO, ABOUT, PAIRS = '[{"name": "Ann", "role": "CEO"}]', talk("Q\n\nI", "A"), "preference pairs"
HH = "\n\nHuman: Q\n\nAssistant: A\n\nHuman: R\n\nAssistant: "


@pytest.mark.parametrize(
    ("record", "shape", "messages"),
    [
        ({"messages": QA, "prompt": "Q", "response": "A", "conversations": 3}, "messages", QA),
        ({"conversation": QA}, "messages", QA),
        ({"messages": json.dumps(QA)}, "messages", QA),
        ({"conversations": TURNS, "messages": None}, "ShareGPT", QA),
        ({"messages": TURNS}, "ShareGPT", QA),
        ({"conversations": TURNS, "system": "S"}, "ShareGPT", SYSTEM + QA),
        ({"conversations": sharegpt(("system", "S")) + TURNS}, "ShareGPT", SYSTEM + QA),
        ({"instruction": "Q", "input": "", "output": "A", "text": "Q A"}, "Alpaca", QA),
        ({"instruction": "Q", "input": "I", "output": 4}, "Alpaca", talk("Q\n\nI", "4")),
        ({"instruction": "Q", "context": "I", "response": "A"}, "Alpaca", talk("Q\n\nI", "A")),
        ({"instruction": "R", "output": "B", "history": [["Q", "A"]]}, "Alpaca", talk(*"QARB")),
        ({"instruction": "Q", "input": float("nan"), "output": "A"}, "Alpaca", QA),
        ({"instruction": "Q", "output": "A", "system_prompt": "S"}, "Alpaca", SYSTEM + QA),
        ({"instruction": "Q", "output": json.dumps(QA)}, "Alpaca", talk("Q", json.dumps(QA))),
        ({"prompt": "Q", "completion": CEO}, "prompt and completion", talk("Q", CEO)),
        ({"prompt": "Q", "input": "I", "completion": "A"}, "prompt and completion", ABOUT),
        ({"question": "Q", "context": "I", "chosen": "A", "rejected": "X"}, PAIRS, ABOUT),
        ({"prompt": "R", "history": [["Q", "A"]], "chosen": "B", "rejected": "X"}, PAIRS, LATER),
        ({"prompt": SYSTEM + QA[:1], "chosen": QA, "rejected": talk("Q", "X")}, PAIRS, SYSTEM + QA),
        ({"conversations": TURNS[:1], "chosen": TURNS[1], "rejected": BAD}, PAIRS, QA),
        ({"messages": np.array(QA)}, "messages", QA),
        ({"prompt": "Q", "completion": "A"}, "prompt and completion", QA),
        ({"prompt": "[1]", "completion": "[]"}, "prompt and completion", talk("[1]", "[]")),
        ({"prompt": talk(*"QAR"), "completion": LATER[3:]}, "prompt and completion", LATER),
        ({"prompt": "Q", "chosen": "A", "rejected": "X"}, "preference pairs", QA),
        ({"prompt": QA[:1], "chosen": QA[1:], "rejected": BAD}, "preference pairs", QA),
        ({"prompt": "Q", "chosen": QA, "rejected": talk("Q", "X")}, "preference pairs", QA),
        ({"chosen": talk(*"QARB"), "rejected": talk(*"QARX")}, "preference pairs", LATER),
        ({"chosen": HH + "B", "rejected": HH + "X"}, "preference pairs", LATER),
    ],
)
def test_each_shape_gives_its_messages(record, shape, messages):
    request = read_request(record)
    assert (request.example.shape, request.messages) == (shape, messages)
    assert request.example.rejected == (BAD if "chosen" in record else None)


def test_sharegpts_calls_and_results():
    call = {"name": "f", "arguments": {"x": 1}}
    turns = sharegpt(("human", "Q"), ("function_call", json.dumps(call)), ("observation", "2"))
    _, calling, result = read_request({"conversations": turns}).messages
    assert calling["tool_calls"] == [{"type": "function", "function": call}]
    assert result == {"role": "tool", "content": "2"}


def test_a_record_that_fits_two_is_refused_until_a_field_says_which():
    record = {"messages": talk("M"), "instruction": "Q", "output": "A"}
    with pytest.raises(LexelError, match=r'two shapes, messages .* Alpaca \("instruction", "out'):
        read_request(record)
    assert read_request(record, "messages").messages == talk("M")
    assert read_request(record, "output").messages == QA


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"instruction": "Q"}, 'only field is "instruction".*Alpaca'),
        ({"instruction": {}, "output": "A"}, '"instruction" holds an object'),
        ({"instruction": "Q", "output": "A", "history": ["Q"]}, '"history"'),
        ({"chosen": "A", "rejected": "B"}, 'needs two answers, and a "prompt"'),
        ({"conversations": sharegpt(("function_call", "{"))}, "not valid JSON"),
    ],
)
def test_a_bad_record_is_explained(record, said):
    with pytest.raises(LexelError, match=said):
        read_request(record)


def test_messages_that_only_repeat_the_chosen_answer_are_still_messages(smollm3):
    chosen = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    record = {"prompt": "Hi", "messages": chosen, "chosen": chosen, "rejected": chosen[:1]}
    assert read_request(record).messages == chosen
    with pytest.raises(LexelError, match="two shapes"):
        Chat(smollm3).features()(record)


def test_an_answer_that_is_marked_as_bad_is_not_learned():
    turns = [TURNS[0], TURNS[1] | {"loss": False}]
    assert read_request({"conversations": turns}).messages[1]["weight"] == 0
    with pytest.raises(LexelError, match="answer to avoid"):
        read_request({"prompt": "Q", "completion": "X", "label": False})
