"""Rendering, ids and masks, beside transformers."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lexel
from lexel.chat import Chat
from lexel.chat.jinja.template import Template
from lexel.errors import InputError, UnsupportedError
from tests.chat.material import (
    EVERY,
    EXCHANGE,
    OWN,
    TALK,
    assistant,
    calling,
    needed_tools,
    pair,
    result,
    source_of,
    system,
    tool,
    user,
)

NO_SYSTEM = ("google", "mistralai")  # Gemma refuses one; Nemo drops it unless a user speaks last
NO_CALLS = ("unclosed", "marked", "prose", "Kimi", "LFM2", "google", "ibm", "microsoft")
WITH_CALLS = [name for name in EVERY if not name.startswith(NO_CALLS)]


@pytest.mark.parametrize("name", EVERY)
def test_ordinary_conversations_equal_transformers(name):
    both = pair(name)
    tools = needed_tools(name)
    start = [] if name.startswith(NO_SYSTEM) else [system(" Be brief.\n")]
    odd = [user("> a[0] <"), assistant("\n <think>\nhm\n</think>\n\n b \n"), user("> a[0] <")]
    for messages in (TALK, TALK[:1], [*start, *TALK[:3]], [*odd, assistant(""), user("")]):
        for prompt, thinking in [(False, None), (True, None), (True, True), (True, False)]:
            options = {"tools": tools, "add_generation_prompt": prompt}
            theirs = options if thinking is None else {**options, "enable_thinking": thinking}
            options = {**options, "thinking": thinking}
            try:
                expected = both.text(messages, **theirs)
            except jinja2.TemplateError as refusal:
                assert assistant("") in messages
                with pytest.raises(InputError, match=re.escape(str(refusal))):
                    both.chat.encode(messages, **options)
                continue
            assert both.chat.render(messages, **options) == expected
            assert both.chat.encode(messages, **options).ids == both.ids(messages, **theirs)


@pytest.mark.parametrize("name", WITH_CALLS)
def test_tool_exchanges_equal_transformers_and_mask_only_the_assistant(name):
    both = pair(name)
    options = {} if name.startswith("deepseek") else {"tools": [tool()]}
    messages = [user("Rain?"), calling({"city": "Oslo"}, content=""), *EXCHANGE[2:], user("Rain?")]
    prompt = both.chat.encode(messages, add_generation_prompt=True, **options)
    assert prompt.ids == both.ids(messages, add_generation_prompt=True, **options)
    for masked in both.runs(prompt), both.runs(both.chat.encode(EXCHANGE, **options)):
        call, answer = masked
        assert "weather" in call and "Oslo" in call and "It rains." in answer
        assert not any(text in call + answer for text in ["Rain?", "wet", "Tells"])


@pytest.mark.parametrize("name", EVERY)
def test_the_mask_is_what_follows_the_generation_prompt(name):
    both = pair(name)
    tools = needed_tools(name)
    prompt = both.chat.encode(TALK, tools=tools)
    first, second = both.runs(prompt)
    assert "First réply." in first and "Second reply" in second
    assert not any(text in first + second for text in ["Hello", "2 + 2"])
    before = both.text(TALK[:3], tools=tools, add_generation_prompt=True)
    for role in ("ssistant", "model"):  # is left to the model only if no prompt ever writes it
        assert role not in first + second or role not in both.text(
            TALK[:1], tools=tools, add_generation_prompt=True
        )
    whole = both.text(TALK, tools=tools)
    if whole.startswith(before) and name != "marked":
        assert whole.removeprefix(before).removeprefix(second) in ("", "\n", "</s>", "\n</s>")


@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("reasoning", "Second reply<|close|>"),
        ("brackets", " Second reply</s>"),
        ("unclosed", "Second reply"),
        ("prose", " Second reply ###"),
        ("microsoft-Phi-3.5-mini-instruct", "Second reply<|end|>"),
        ("Qwen-Qwen3-0.6B", "<think>\n\n</think>\n\nSecond reply<|im_end|>"),
        ("openai-gpt-oss-120b", "<|channel|>final<|message|>Second reply<|return|>"),
        ("Cohere2MoE", "<|START_TEXT|>Second reply<|END_TEXT|><|END_OF_TURN_TOKEN|>"),
    ],
)
def test_the_mask_ends_with_the_end_of_turn_token(name, masked):
    assert pair(name).runs(pair(name).chat.encode(TALK))[1] == masked


def test_the_mask_is_not_fooled_by_repeated_text():
    both = pair("brackets")
    messages = [user("ok"), assistant("ok")] * 30
    prompt = both.chat.encode(messages, tools=[tool()])
    assert prompt.ids == both.ids(messages, tools=[tool()])
    assert both.runs(prompt) == [" ok</s>"] * 30


def test_a_template_that_needs_a_system_message_and_has_no_generation_prompt():
    both = pair(
        "{% if messages[0].role != 'system' %}{{ raise_exception('no') }}{% endif %}"
        "{% for m in messages %}<|go|>{{ m.role }}\n{{ m.content | upper }}<|stop|>\n{% endfor %}"
    )
    prompt = both.chat.encode([system("s"), *TALK])
    assert both.runs(prompt) == ["FIRST RÉPLY.<|stop|>", "SECOND REPLY<|stop|>"]


def test_a_template_that_reads_only_lists_of_parts():
    both = pair(
        "{% for m in messages %}<|{{ m.role }}|>{% for part in m.content %}{{ part['text'] }}"
        "{% endfor %}<|end|>{% endfor %}"
    )
    in_parts = [{**m, "content": [{"type": "text", "text": m["content"]}]} for m in TALK]
    prompt = both.chat.encode(in_parts)
    assert prompt.ids == both.ids(in_parts) == both.chat.encode(TALK).ids
    assert both.runs(prompt) == ["First réply.<|end|>", "Second reply<|end|>"]


def test_the_next_header_ends_a_turn_if_the_model_stops_on_it(tmp_path):
    both = pair("unclosed")
    both.reference.save_pretrained(tmp_path)
    stop = both.tok.markers["<|user|>"]
    (tmp_path / "generation_config.json").write_text(f'{{"eos_token_id": [{stop}]}}')
    prompt = Chat(lexel.load(tmp_path)).encode(TALK)
    assert both.runs(prompt) == ["First réply.<|user|>", "Second reply"]


def test_the_mask_costs_no_render_per_message(monkeypatch):
    chat = pair("reasoning").chat
    chat.encode(TALK)
    renders = []
    render = Template.render
    monkeypatch.setattr(Template, "render", lambda *a, **k: renders.append(1) or render(*a, **k))
    assert sum(chat.encode(TALK * 50).assistant_mask) > 100
    assert len(renders) == 2


VOCABULARIES = [
    {},
    {"style": "metaspace"},
    {"style": "prepend"},
    {"style": "prepend", "normalized": True},
    {"style": "metaspace", "rstrip": True},
    {"lstrip": True, "rstrip": True},
    {"single_word": True},
    {"normalizer": "NFKC", "normalized": True},
    {"normalizer": "Lowercase", "normalized": True},
]
_HARMLESS = st.lists(st.sampled_from([*"ab \n<>[]é\x1c/", "the", "  ", "🦊", "end|"]), max_size=6)


@pytest.mark.parametrize("vocabulary", VOCABULARIES, ids=str)
@settings(max_examples=25)
@given(st.lists(_HARMLESS.map("".join), min_size=1, max_size=4))
def test_other_vocabularies_give_the_references_ids_and_mask(vocabulary, texts):
    messages = [(user, assistant)[n % 2](text) for n, text in enumerate(texts)]
    for name in ("brackets", "unclosed", "prose", "marked"):
        both = pair(name, **vocabulary)
        prompt = both.chat.encode(messages)
        assert prompt.ids == both.ids(messages)
    theirs = both.reference.apply_chat_template(messages, return_assistant_tokens_mask=True)
    assert prompt.assistant_mask == theirs["assistant_masks"]


def test_a_marker_that_strips_whitespace_stays_out_of_the_mask():
    both = pair("unclosed", style="metaspace", rstrip=True)
    assert both.runs(both.chat.encode(TALK)) == ["First réply.", "Second reply"]


def test_bos_comes_once():
    both = pair("brackets")
    assert both.tok.encode("a")[0] == both.tok.bos_id
    assert both.chat.encode(TALK).ids.count(both.tok.bos_id) == 1


@pytest.mark.parametrize("name", ["reasoning", "brackets", "marked"])
@pytest.mark.parametrize("text", ["It is", "It is ", ""])
def test_continue_final_message(name, text):
    both = pair(name)
    messages = [*TALK[:3], assistant(text)]
    prompt = both.chat.encode(messages, continue_final_message=True)
    assert prompt.ids == both.ids(messages, continue_final_message=True)
    assert len(prompt.assistant_mask) == len(prompt.ids)
    assert not text or both.runs(prompt)[-1].strip() == "It is"


def test_text_parts_are_joined_and_api_objects_are_read():
    from openai.types.chat import ChatCompletionMessage

    chat = pair("reasoning").chat
    parts = user([{"type": "text", "text": "Ra"}, "in?"])
    call = ChatCompletionMessage(**calling('{"city": "Oslo"}'))
    function = {"arguments": {"city": "Oslo"}, "name": "weather"}  # in the client's order
    plain = [user("Rain?"), assistant(None, tool_calls=[{"function": function}])]
    assert chat.encode([parts, call]) == chat.encode(plain)


def test_a_template_can_print_whole_messages():
    both = pair("{% for m in messages %}<|{{ m.role }}|>{{ m | tojson }}<|end|>{% endfor %}")
    messages = [{"content": "Rain?", "name": "A", "role": "user"}, *EXCHANGE[1:]]
    messages.append({"content": "Oh.", "role": "user"})
    assert both.chat.encode(messages).ids == both.ids(messages)


def test_old_reasoning_is_dropped_where_the_template_means_to():
    both = pair("reasoning")
    messages = [user("a"), assistant("b", reasoning_content="old")]
    messages += [user("c"), assistant("d", reasoning="new")]
    runs = both.runs(both.chat.encode(messages))
    assert runs == ["b<|close|>", "<think>new</think>\nd<|close|>"]


ONLY_USERS = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
FIRST_CALL = OWN["reasoning"].replace("m.tool_calls or []", "(m.tool_calls or [])[:1]")


@pytest.mark.parametrize(
    ("name", "messages", "options", "said"),
    [
        ("reasoning", [{"role": "narrator", "content": "x"}], {}, r"messages\[0\].*'narrator'"),
        ("reasoning", [{"content": "x"}], {}, "no role"),
        ("reasoning", [{"role": "user"}], {}, 'no "content"'),
        ("reasoning", [user(3)], {}, "content is a number"),
        ("reasoning", [user([{"type": "image_url"}])], {}, r"content\[0\].*image_url"),
        ("reasoning", [user("a", when=datetime.now())], {}, "datetime"),
        ("reasoning", ["hi"], {}, r"messages\[0\] is text"),
        ("reasoning", [], {}, "no messages"),
        ("reasoning", [user("a"), calling("[1]")], {}, "not an object"),
        ("reasoning", [user("a"), calling("{")], {}, r"tool_calls\[0\].*not valid JSON"),
        ("reasoning", [user("a"), assistant("", function_call={"name": "f"})], {}, "function_call"),
        ("reasoning", TALK, {"trusted": ["root"]}, "root"),
        ("reasoning", TALK, {"tools": [tool()], "tool_style": "python"}, "python_tools"),
        ("reasoning", TALK, {"variables": {"messages": []}}, "argument of its own"),
        (
            "reasoning",
            TALK,
            {"continue_final_message": True, "add_generation_prompt": True},
            "both",
        ),
        (ONLY_USERS, TALK, {}, r"leaves out messages\[1\] \(assistant\)"),
        (ONLY_USERS, [user("a"), result({"a": 1})], {}, r"leaves out messages\[1\] \(tool\)"),
        (FIRST_CALL, [user("a"), calling({}, {})], {}, r"messages\[1\].tool_calls\[1\].*weather"),
        ("brackets", [user("a"), calling({}, content="Hm")], {}, r"text of messages\[1\]"),
        ("marked", EXCHANGE, {}, r"messages\[1\].*tool call 'weather'"),
        ("marked", TALK, {"tools": [tool()]}, "definition of the tool 'weather'"),
        ("marked", [user("a"), assistant("b", reasoning_content="c")], {}, "place for reasoning"),
        ("mistralai-Mistral-Nemo-Instruct-2407", [system("s"), *TALK], {}, r"\[0\] \(system\)"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_nothing_is_dropped_in_silence(name, messages, options, said):
    chat = pair(name).chat
    with pytest.raises((InputError, UnsupportedError), match=said):
        chat.encode(messages, **options)


def test_a_role_that_the_template_names_is_known():
    chat = pair(
        "{% for m in messages %}{{ m.content if m.role in ['user', 'critic'] }}{% endfor %}"
    )
    assert chat.chat.render([user("a"), {"role": "critic", "content": "b"}]) == "ab"


def test_choosing_the_template(tmp_path):
    both = pair("marked")
    both.reference.save_pretrained(tmp_path)
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text(source_of("reasoning"))
    tok = lexel.load(tmp_path)
    assert Chat(tok).render(TALK).startswith("<|user|>")
    assert Chat(tok).render(TALK, tools=[tool()]).startswith("<|open|>tools")
    assert Chat(tok, "tool_use").render(TALK).startswith("<|open|>user")
    assert Chat(tok, tmp_path / "chat_template.jinja").render(TALK) == both.text(TALK)
    with pytest.raises(InputError, match="neither Jinja source nor a name"):
        Chat(tok, "chatml")


def test_a_chat_is_shared_between_threads_and_pickled():
    chat = pair("reasoning").chat
    jobs = [(TALK * (1 + n % 3), n % 2 == 0) for n in range(24)]

    def encode(job, chat=chat):
        return chat.encode(job[0], thinking=job[1], add_generation_prompt=True)

    copy = pickle.loads(pickle.dumps(chat))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(encode, jobs)) == [encode(job, copy) for job in jobs]


@pytest.mark.parametrize("name", EVERY)
def test_a_reply_of_weight_0_is_not_learned(name):
    both, tools = pair(name), needed_tools(name)
    whole = both.chat.encode(TALK, tools=tools)
    messages = [TALK[0], {**TALK[1], "weight": 0}, TALK[2], {**TALK[3], "weight": 1}]
    prompt = both.chat.encode(messages, tools=tools)
    assert (prompt.ids, both.runs(prompt)) == (whole.ids, both.runs(whole)[1:])
    for weight in ("0", 0.01, -1):
        with pytest.raises(InputError, match="weight"):
            both.chat.encode([TALK[0], {**TALK[1], "weight": weight}], tools=tools)


@pytest.mark.parametrize("written", ["'(' + f.arguments", "'(' ~ f.arguments"])
def test_a_template_that_wants_json_text_gets_it(written):
    chat = pair(
        "{% for m in messages %}{{ m.content }}{% for call in m.tool_calls or [] %}"
        "{% set f = call.function %}{{ f.name }}{{ " + written + " }}{% endfor %};{% endfor %}"
    ).chat
    assert 'weather({"a": true}' in chat.render([user("a"), calling({"a": True})])
