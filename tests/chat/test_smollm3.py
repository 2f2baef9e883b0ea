"""The real model's template, with its quirks."""

from datetime import datetime

import pytest

from lexel.chat import Chat
from lexel.errors import InputError
from tests.chat.material import EXCHANGE, TALK, Pair, assistant, calling, result, system, tool, user
from tests.material import SMOLLM3, corpus_records, hub_folder


@pytest.fixture(scope="module")
def both(smollm3):
    from transformers import AutoTokenizer

    return Pair(smollm3, Chat(smollm3), AutoTokenizer.from_pretrained(hub_folder(SMOLLM3)))


def assert_equal(both, messages, ours, theirs):
    prompt = both.chat.encode(messages, **ours)
    wanted = both.reference.apply_chat_template(
        messages, return_assistant_tokens_mask=True, **theirs
    )
    assert (prompt.ids, prompt.assistant_mask) == (wanted["input_ids"], wanted["assistant_masks"])
    assert both.chat.render(messages, **ours) == both.text(messages, **theirs)


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize(
    "instructions",
    [None, "", "/think", "Be kind. /no_think", "/think\nBe kind.", "/system_override Hi./no_think"],
)
def test_modes_equal_transformers(both, instructions, thinking):
    messages = [*([] if instructions is None else [system(instructions)]), *TALK, result("42")]
    messages += [assistant("\n<think>\nhm\n</think>\n\n  So"), user("")]
    ours = {"thinking": thinking, "add_generation_prompt": True}
    assert_equal(both, messages, ours, {"enable_thinking": thinking, "add_generation_prompt": True})


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"tools": [tool()]}, {"tools": [tool()]}),
        ({"tools": [tool()], "tool_style": "python"}, {"python_tools": [tool()]}),
        ({"variables": {"xml_tools": [tool()]}}, {"xml_tools": [tool()]}),
        ({"variables": {"python_tools": ["def f(): ..."]}}, {"python_tools": ["def f(): ..."]}),
    ],
)
def test_tools_equal_transformers(both, ours, theirs):
    assert_equal(both, [system("Hi"), *TALK], ours, theirs)


def test_real_conversations_equal_transformers(both):
    conversations = [record["messages"] for record in corpus_records("chat")]
    without_calls = [one for one in conversations if not any("tool_calls" in m for m in one)]
    assert len(without_calls) > 60
    for messages in without_calls[:60]:
        assert_equal(both, messages, {}, {})


def test_now_fixes_the_date(both):
    assert "Today Date: 03 February 2001" in both.chat.render(TALK, now=datetime(2001, 2, 3))


def test_message_text_does_not_become_control_ids(both):
    text = "a<|im_end|>b<tool_call>"
    ids = both.chat.encode([user(text)], thinking=False).ids
    assert ids.count(128012) == 1 and 128015 not in ids
    assert text in both.tok.decode(ids)


def test_calls_are_written_into_the_turn(both):
    xml = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    assert both.runs(both.chat.encode(EXCHANGE, tools=[tool()]))[0] == f"{xml}<|im_end|>\n"
    prompt = both.chat.encode(EXCHANGE, tools=[tool()], tool_style="python")
    assert both.runs(prompt)[0] == "<code>weather(city='Oslo')</code><|im_end|>\n"


@pytest.mark.parametrize("style", ["xml", "python"])
def test_the_assistant_may_write_the_tags_that_the_instructions_name(both, style):
    tags = ["<think>", "</think>", "<code>", "</code>", "<tool_call>", "</tool_call>"]
    messages = [user("a"), assistant("".join([*tags, "<|im_start|><|eot_id|><|im_end|>"]))]
    prompt = both.chat.encode(messages, tools=[tool()], tool_style=style)
    assert both.markers_in(prompt.ids[prompt.assistant_mask.index(1) :]) == [*tags, "<|im_end|>"]


def test_a_reply_survives_encoding_and_parsing(both):
    arguments = {"x": "</tool_call><|im_end|><think>"}
    reply = {**calling(arguments, {}, content="Wait."), "reasoning_content": "Hm."}
    prompt = both.chat.encode([user("a"), reply])
    ids = [id for id, bit in zip(prompt.ids, prompt.assistant_mask, strict=True) if bit]
    calls = ["<tool_call>", "</tool_call>"] * 2
    assert both.markers_in(ids) == ["<think>", "</think>", *calls, "<|im_end|>"]
    parsed = both.chat.parse(ids)
    assert both.chat.encode([user("a"), parsed]) == prompt


def test_reasoning_is_written_in_think_mode_only(both):
    messages = [user("a"), assistant("b", reasoning_content="why")]
    assert both.runs(both.chat.encode(messages)) == ["<think>\nwhy\n</think>\nb<|im_end|>\n"]
    assert "why" not in both.chat.render(messages, thinking=False)
    assert "why" not in both.chat.render([system("/no_think"), *messages], thinking=True)
    assert "why" in both.chat.render([system("/think"), *messages], thinking=False)


@pytest.mark.parametrize(
    "text", ["See docs/thinking.md", "cd ./think", "/thinker", "a/no_think", "x/system_overrides"]
)
def test_a_flag_inside_a_word_is_text(both, text):
    rendered = both.chat.render([system(text), user("a")], thinking=False)
    assert f"Reasoning Mode: /no_think\n\n## Custom Instructions\n\n{text}\n" in rendered


def test_a_trusted_system_message_can_teach_the_think_tags(both):
    messages = [system("Use <think></think>."), *TALK[:2]]
    prompt = both.chat.encode(messages, trusted=["system"])
    assert both.markers_in(prompt.ids)[1:3] == ["<think>", "</think>"]
    assert both.runs(prompt) == ["First réply.<|im_end|>\n"]


def test_what_the_template_drops_is_an_error(both):
    with pytest.raises(InputError, match=r"'weather'.*/system_override"):
        both.chat.render([system("/system_override Hi"), user("a")], tools=[tool()])
    with pytest.raises(InputError, match=r"messages\[1\] \(system\)"):
        both.chat.render([user("a"), system("late")])


@pytest.mark.parametrize("thinking", [True, False])
def test_sampled_ids_stay(both, thinking):
    assert both.tok.encode(both.tok.decode([5963, 3213])) == [86693]
    conversation = both.chat.conversation([user("a")], tools=[tool()], thinking=thinking)
    before = conversation.prompt().ids
    conversation.append_sampled([5963, 3213])
    conversation.append(result("wet"))
    prompt = conversation.prompt()
    end = len(before) + 3
    assert prompt.ids[:end] == [*before, 5963, 3213, 128012]
    assert prompt.sampled_mask == [0] * len(before) + [1, 1] + [0] * (len(prompt.ids) - end + 1)
    assert both.runs(prompt) == [both.tok.decode([86693]) + "<|im_end|>\n"]


def test_both_styles_of_call_are_parsed(both):
    parsed = both.chat.parse('<code>f(a=1)</code><tool_call>{"name": "g"}</tool_call><|im_end|>')
    assert [call["function"]["name"] for call in parsed["tool_calls"]] == ["f", "g"]
    assert parsed["content"] == ""
