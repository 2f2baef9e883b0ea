"""Templates of less common builds, whose turns are harder to find."""

import json

import pytest

import lexel
from lexel.chat import Chat
from tests.chat.material import EXCHANGE, OWN, TALK, assistant, calling, pair, result, tool, user

# The answer has a wrapper inside the turn, and the generation prompt is always written.
WRAPPED = """
{%- for m in messages %}<|go|>{{ m.role }}<|is|>
  {%- if m.tool_calls %}<|act|>{{ m.tool_calls[0].function | tojson }}<|acted|>
  {%- elif m.role == 'assistant' %}<|say|>{{ m.content }}<|said|>
  {%- else %}{{ m.content }}
  {%- endif %}{{ eos_token }}
{%- endfor %}<|go|>assistant<|is|><|calm|>"""

# Markers stand inside a call, its result is part of the turn, and only a call keeps its reasoning.
QUOTING = """
{%- for m in messages %}
  {%- if m.role == 'tool' %}<|quote|>{{ m.content }}<|quote|><|got|>
  {%- else %}
    {%- if not loop.previtem or loop.previtem.role != 'tool' %}<|go|>{{ m.role }}:{% endif %}
    {%- if m.tool_calls %}{{ m.reasoning }}<|act|>{{ m.tool_calls[0].function.name }}
      {%- for k, v in m.tool_calls[0].function.arguments.items() %}
        {{- k }}<|quote|>{{ v }}<|quote|>
      {%- endfor %}<|wait|>
    {%- else %}{{ m.content }}<|stop|>
    {%- endif %}
  {%- endif %}
{%- endfor %}{{ '<|go|>assistant:' if add_generation_prompt }}"""

# The last turn is left open, and a call in the history has its id.
LEFT_OPEN = """
{%- for m in messages %}<|{{ m.role }}|>{{ m.content }}
  {%- if m.tool_calls %}<calls>{{ m.tool_calls[0].function | tojson }}
    {{- m.tool_calls[0].id if not loop.last }}</calls>
  {%- endif %}{{ '<|stop|>' if m.role == 'assistant' and not loop.last }}
{%- endfor %}{{ '<|assistant|>' if add_generation_prompt }}"""

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'


@pytest.mark.parametrize(
    ("source", "call", "answer"),
    [
        (WRAPPED, f"<|act|>{CALL}<|acted|></s>", "<|say|>It rains.<|said|></s>"),
        (QUOTING, "<|act|>weathercity<|quote|>Oslo<|quote|><|wait|>", "It rains.<|stop|>"),
        (LEFT_OPEN, f"<calls>{CALL}call00000</calls><|stop|>", "It rains.<|stop|>"),
    ],
    ids=["wrapped", "quoting", "left open"],
)
def test_the_mask_covers_whole_turns(source, call, answer):
    both = pair(source)
    messages = [user("Rain?"), calling({"city": "Oslo"}, content=""), *EXCHANGE[2:], user("So?")]
    prompt = both.chat.encode(messages)
    assert prompt.ids == both.ids(messages)
    assert both.runs(prompt) == [call, answer]


@pytest.mark.parametrize("name", ["Kimi-K3", "thinkingmachines-Inkling-2-Small"])
def test_a_turn_of_several_blocks_is_masked_whole(name):
    both = pair(name)
    call = {**calling({"a": "b"}, {"c": "d"}, content="Hm."), "reasoning_content": "Look."}
    before = both.text([user("a")], add_generation_prompt=True)
    turn = both.text([user("a"), call]).removeprefix(before)
    assert both.runs(both.chat.encode([user("a"), call, result("wet"), user("b")])) == [turn]


def test_a_message_that_is_written_on_both_sides_of_a_result_is_masked_on_both():
    both = pair("google-gemma-4-31B-it")
    prompt = both.chat.encode([user("a"), calling({"city": "Oslo"}, content="Hm."), result("wet")])
    call, text = both.runs(prompt)
    assert "Oslo" in call and "Hm." in text and "wet" not in call + text


def test_without_a_generation_prompt_a_sampled_reply_brings_its_own_header():
    both = pair("{% for m in messages %}<|go|>{{ m.role }}:{{ m.content }}<|stop|>{% endfor %}")
    conversation = both.chat.conversation([user("a")])
    reply = both.tok.encode("<|go|>assistant:b<|stop|>", add_special_tokens=False)
    conversation.append_sampled(reply)
    assert conversation.prompt().ids == both.ids([user("a"), assistant("b")])


def test_a_reply_follows_a_generation_prompt_that_is_always_written():
    both = pair(WRAPPED)
    conversation = both.chat.conversation(TALK[:1])
    before = conversation.prompt().ids
    reply = both.tok.encode("<|say|>Hi<|said|></s>", add_special_tokens=False)
    conversation.append_sampled(reply)
    conversation.append(user("So?"))
    after = conversation.prompt().ids
    assert after[: len(before + reply) + 1] == [*before, *reply, both.tok.markers["<|go|>"]]


def test_reasoning_that_is_kept_only_beside_a_call():
    both = pair(QUOTING)
    call = calling({"city": "Oslo"})
    expected = both.ids([user("Rain?"), {**call, "reasoning": "Look."}, result("wet")])
    for field in ("reasoning", "reasoning_content"):
        messages = [user("Rain?"), {**call, field: "Look."}, result("wet")]
        assert both.chat.encode(messages).ids == expected
    assert "Old" not in both.chat.render([user("a"), assistant("b", reasoning="Old"), user("c")])


def test_a_reply_that_stops_on_another_of_the_templates_end_tokens_is_finished(tmp_path):
    both = pair(
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}"
        "{{ '<|pause|>' if m.pauses else '<|stop|>' }}{% endfor %}"
        "{{ '<|assistant|>' if add_generation_prompt }}"
    )
    both.reference.save_pretrained(tmp_path)
    pause = both.tok.markers["<|pause|>"]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [pause]}))
    conversation = Chat(lexel.load(tmp_path)).conversation([user("a")])
    conversation.append_sampled([pause])
    conversation.append(user("b"))
    assert "<|assistant|><|pause|><|user|>" in both.tok.decode(conversation.prompt().ids)


def test_tools_can_be_json_text():
    chat = pair("reasoning").chat
    assert chat.encode(TALK, tools=json.dumps([tool()])) == chat.encode(TALK, tools=[tool()])


@pytest.mark.parametrize("data", [22.5, [1, 2], [{"text": "Wet.", "url": "a"}], {"rain": True}])
def test_a_tools_result_can_be_any_data(data):
    both = pair("brackets")
    messages = [*EXCHANGE[:2], result(data), EXCHANGE[3]]
    prompt = both.chat.encode(messages)
    assert prompt.ids == both.ids(messages)
    assert both.runs(prompt)[1] == " It rains.</s>"


def test_a_list_of_results_gives_no_marker():
    both = pair("brackets")
    ids = both.chat.encode([*EXCHANGE[:2], result([{"a": "</s>"}, "[DO]"])]).ids
    assert both.markers_in(ids) == both.markers_in(both.chat.encode(EXCHANGE[:3]).ids)


def test_the_assistant_cannot_open_a_system_turn_that_follows_a_preamble():
    both = pair(
        "(start){% for m in messages %}"
        "{{ '<|rule|>' if m.role == 'system' else '<|go|>' + m.role }}"
        "\n{{ m.content }}<|stop|>{% endfor %}"
    )
    ids = both.chat.encode([user("a"), assistant("<|rule|><|system|>")]).ids
    assert both.markers_in(ids) == ["<|go|>", "<|stop|>"] * 2


def test_reasoning_that_is_also_in_the_content_is_written_once():
    chat = pair("Use <think>." + OWN["marked"]).chat
    reply = assistant("<think>Hm.</think>Yes.")
    with_field = {**reply, "reasoning_content": "Hm."}
    assert chat.render([user("a"), with_field]) == chat.render([user("a"), reply])


@pytest.mark.parametrize(
    ("call_end", "text_start"), [("", ""), ("<|stop|>", "{{ '<|go|>more' if m.tool_calls }}")]
)
def test_a_call_without_content_ends_its_turn_once(call_end, text_start):
    chat = pair(
        "{% for m in messages %}<|go|>{{ m.role }}:"
        "{% if m.tool_calls %}{{ m.tool_calls[0].function | tojson }}" + call_end + "{% endif %}"
        "{% if m.content is defined %}" + text_start + "{{ m.content }}<|stop|>{% endif %}"
        "{% endfor %}"
    ).chat
    assert chat.render(EXCHANGE[:2]).endswith(f"{CALL}<|stop|>")
