"""A conversation record, as every command reads it."""

import subprocess
import sys

import pytest

from lexel import LexelError
from lexel.chat.request import read_request, texts_of
from tests.chat.material import TALK, assistant, calling, pair, tool, user


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tools": [tool()]},
        {"continue_final_message": True},
        {"add_generation_prompt": True, "chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_a_records_options_mean_what_they_do_in_transformers(options):
    both = pair("reasoning")
    ids = read_request({"turns": TALK, **options}, "turns").encode(both.chat).ids
    assert ids == both.ids(TALK, **options, **options.get("chat_template_kwargs", {}))


def test_empty_options_are_absent_ones():
    empty = {"tools": [], "chat_template_kwargs": None, "add_generation_prompt": None}
    assert read_request({"messages": TALK, **empty}) == read_request(TALK)


def test_a_record_that_turns_thinking_off_may_hold_reasoning():
    chat = pair("marked").chat
    messages = [user("a"), assistant("b", reasoning_content="c")]
    record = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
    assert read_request(record).encode(chat, thinking=True) == chat.encode(messages, thinking=False)


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ("hello", "a list of messages"),
        ({"turns": TALK}, 'no field "messages".*"turns"'),
        ({"messages": "hello"}, "no list of messages"),
        ([], "no messages"),
        ([5], r"messages\[0\] is a number"),
        ({"messages": TALK, "tools": 5}, "tools is not a list"),
        ({"messages": TALK, "chat_template_kwargs": "x"}, "not an object"),
        ({"messages": TALK, "chat_template_kwargs": {"a": b""}}, "not JSON data"),
        ({"messages": TALK, "continue_final_message": "yes"}, "not true or false"),
    ],
)
def test_bad_data_gives_one_of_lexels_errors(record, said):
    with pytest.raises(LexelError, match=said):
        read_request(record).encode(pair("reasoning").chat)


def test_the_text_of_a_conversation_is_that_of_its_contents_and_parts():
    parts = [{"type": "text", "text": "b"}, {"type": "image_url"}, "c", {"text": None}, 5]
    assert texts_of([user("a"), user(parts), calling({}), user(5), None]) == ["a", "b", "c"]


def test_reading_a_record_imports_no_jinja():
    code = "import sys, lexel.chat.request; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
