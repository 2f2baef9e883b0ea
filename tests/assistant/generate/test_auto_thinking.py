import json

import pytest

from lexel.assistant.generate.auto_thinking import deserves_thought
from tests.material import corpus_records, shared


@pytest.mark.parametrize(
    "text",
    [
        "What is 17*23?",
        "Prove that the square root of 2 is irrational.",
        "Ann has 3 pears and buys twice as many. How many has she now?",
        "Write a Python function that merges two sorted lists.",
        "I get KeyError: 'id' here",
        "filler " * 100_000 + "Solve it.",
    ],
    ids=lambda text: text[:20],
)
def test_problems_deserve_thought(text):
    assert deserves_thought(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Hi! How are you?",
        "What is the capital of France?",
        "How much is that one?",
        "Book a table for 2 at 7:30 pm on the 14th, please.",
        "Call 555-010-9999. How long will it take?",
    ],
)
def test_conversation_does_not(text):
    assert not deserves_thought(text)


def test_the_rates_in_the_manual():
    lines = shared("gsm8k/test.jsonl").read_text().splitlines()
    problems = [deserves_thought(json.loads(line)["question"]) for line in lines]
    dialogues = [one["messages"] for one in corpus_records("chat") if one["source"] == "sgd"]
    talk = [deserves_thought(m["content"]) for one in dialogues for m in one if m["role"] == "user"]
    assert (sum(problems), len(problems), sum(talk), len(talk)) == (1316, 1319, 0, 561)
