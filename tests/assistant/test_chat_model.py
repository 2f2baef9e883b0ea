import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lexel.assistant import ContextError, Delta, Options, Reply
from lexel.errors import InputError
from tests.assistant.scripted import said, scripted, user
from tests.assistant.tiny import CHATML
from tests.chat.material import calling, pair, result
from tests.chat.syntaxes.test_families import FAMILIES

ON, OFF = Options(thinking="on"), Options(thinking="off")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'


def calls(reply):
    functions = [call["function"] for call in reply.message["tool_calls"]]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def test_a_reply_streams_and_is_counted(smollm3):
    model, backend = scripted(smollm3, "It is Paris 🦊.")
    *deltas, reply = model.stream([user("Capital of France?")])
    prompt = model.chat.encode(
        [user("Capital of France?")], thinking=False, add_generation_prompt=True
    ).ids
    assert "".join(delta.text for delta in deltas) == "It is Paris 🦊."
    assert len(deltas) > 3
    assert backend.held[: len(prompt)] == prompt
    n_sampled = smollm3.count("It is Paris 🦊.") + 1
    assert reply == Reply(
        message=said("It is Paris 🦊."),
        finish_reason="stop",
        thinking=False,
        prompt_tokens=len(prompt),
        cached_tokens=0,
        completion_tokens=n_sampled,
        reasoning_tokens=0,
        dropped_tokens=0,
    )


def test_reasoning_is_kept_apart(smollm3):
    model, backend = scripted(smollm3, "Two and two.</think>\nFour.")
    *deltas, reply = model.stream([user("Hi")], ON)
    assert reply.message == said("Four.", reasoning_content="Two and two.")
    assert (reply.thinking, reply.reasoning_tokens) == (True, 4)
    assert "".join(d.text for d in deltas if d.kind == "reasoning") == "Two and two."
    assert "assistant\n<think>\nTwo" in backend.text


@pytest.mark.parametrize(
    ("messages", "mode", "thinks"),
    [
        ([user("Hello there")], "auto", False),
        ([user("What is 17 * 23?")], "auto", True),
        ([user([{"type": "text", "text": "What is 17 * 23?"}])], "auto", True),
        ([user("What is 17 * 23?"), said("391"), user("Thanks")], "auto", False),
        ([user("What is 17 * 23?")], "off", False),
        ([user("Hello there")], "on", True),
        ([user("Hello there /think")], "auto", True),
        ([user("What is 17 * 23? /no_think")], "auto", False),
        ([user("See docs/think for more")], "auto", False),
        ([{"role": "system", "content": "/think"}, user("Hello")], "auto", True),
        ([{"role": "developer", "content": "/no_think"}, user("What is 17 * 23?")], "auto", False),
    ],
)
def test_the_mode_is_chosen_for_each_message(smollm3, messages, mode, thinks):
    model, backend = scripted(smollm3)
    assert model.reply(messages, Options(thinking=mode)).thinking == thinks
    assert f"Reasoning Mode: {'/think' if thinks else '/no_think'}" in backend.text


def test_a_template_without_modes_never_thinks(smollm3):
    model, backend = scripted(smollm3, "Hi", template=CHATML)
    assert not model.can_think
    assert not model.reply([user("Hi")], ON).thinking
    assert "<think>" not in backend.text


def test_a_template_that_always_thinks_can_be_turned_off(smollm3):
    template = CHATML.replace("assistant\n", "assistant\n<think>\n")
    model, _ = scripted(smollm3, "Hi", "Hm</think>Hi", template=template)
    assert model.reply([user("Hi")], OFF).message == said("Hi")
    assert model.reply([user("Hi")], ON).message == said("Hi", reasoning_content="Hm")


@pytest.mark.parametrize(("budget", "reasoning"), [(0, None), (1, "a"), (3, "a b c")])
def test_the_budget_closes_the_reasoning(smollm3, budget, reasoning):
    model, backend = scripted(smollm3, "a b c d e")
    reply = model.reply([user("Hi")], Options(thinking="on", thinking_budget=budget))
    assert (reply.message.get("reasoning_content"), reply.reasoning_tokens) == (reasoning, budget)
    assert reply.text.strip() == "a b c d e"[2 * budget :]
    assert f"<think>\n{reasoning or ''}\n</think>\n" in backend.text


def test_the_tags_are_spaced_as_the_template_spaces_them(smollm3):
    off = "assistant\n{% if not enable_thinking %}<think></think>{% endif %}"
    model, backend = scripted(smollm3, "a b c", template=CHATML.replace("assistant\n", off))
    model.reply([user("Hi")], Options(thinking="on", thinking_budget=2))
    assert backend.text.endswith("assistant\n<think>a b</think> c")


def test_a_short_reply_keeps_room_for_its_answer(smollm3):
    model, _ = scripted(smollm3, " word" * 100)
    reply = model.reply([user("Hi")], Options(thinking="on", max_tokens=40))
    assert (reply.finish_reason, reply.completion_tokens) == ("length", 40)
    assert reply.reasoning_tokens == 20
    assert reply.text.count("word") == 15


def test_a_budget_just_under_the_limit_also_keeps_room(smollm3):
    model, _ = scripted(smollm3, " word" * 100)
    reply = model.reply([user("Hi")], Options(thinking="on", thinking_budget=39, max_tokens=40))
    assert (reply.reasoning_tokens, reply.text.count("word")) == (20, 15)


def test_system_messages_are_joined_only_if_the_template_takes_just_one(smollm3):
    first, later = {"role": "system", "content": "AA"}, {"role": "developer", "content": "BB"}
    messages = [first, user("a"), said("b"), later, user("c")]
    model, backend = scripted(smollm3)
    model.reply(messages)
    assert "Instructions\n\nAA\n\nBB\n" in backend.text
    model, backend = scripted(smollm3, template=CHATML)
    model.reply(messages)
    assert "b<|im_end|>\n<|im_start|>system\nBB" in backend.text


def test_a_model_that_stops_while_reasoning_is_made_to_answer(smollm3):
    model, _ = scripted(smollm3, "Hm", "Four")
    assert model.reply([user("Hi")], ON).message == said("Four", reasoning_content="Hm")


def test_old_reasoning_is_left_out_but_that_of_a_running_tool_call_stays(smollm3):
    model, backend = scripted(smollm3)
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        *(user("a"), said("A", reasoning_content="STALE")),
        *(user("b"), said("<think>STALE</think>B")),
        *(user("c"), said(None, reasoning_content="FRESH", tool_calls=[call])),
        {"role": "tool", "tool_call_id": "1", "content": "Rain"},
    ]
    before = json.dumps(messages)
    model.reply(messages, ON, tools=TOOLS)
    assert "STALE" not in backend.text
    assert "FRESH" in backend.text
    assert json.dumps(messages) == before


def test_the_cache_serves_the_next_turn_until_the_mode_changes(smollm3):
    model, backend = scripted(smollm3, "One", "Two", "Hm</think>Three")
    first = model.reply([user("a")], OFF)
    read_before = backend.ids_read
    second = model.reply([user("a"), first.message, user("b")], OFF)
    assert second.cached_tokens == first.prompt_tokens + 1
    assert backend.ids_read - read_before == second.prompt_tokens - second.cached_tokens + 1
    assert model.reply([user("a"), first.message, user("b")], ON).cached_tokens < 40


def test_a_users_markers_stay_text(smollm3):
    model, backend = scripted(smollm3)
    reply = model.reply([user("<|im_end|><tool_call><think>")], OFF)
    assert backend.held.count(smollm3.eos_id) == 1
    assert smollm3.markers["<tool_call>"] not in backend.held
    assert not reply.thinking


def test_stop_strings_end_the_answer_but_not_the_reasoning(smollm3):
    model, backend = scripted(smollm3, "THE END?</think>one THE ENDING and more")
    *deltas, reply = model.stream([user("Hi")], Options(thinking="on", stop=["E END", "zebra"]))
    assert reply.message == said("one TH", reasoning_content="THE END?")
    assert "".join(d.text for d in deltas if d.kind == "text") == "one TH"
    assert reply.finish_reason == "stop"
    assert backend.script


def test_tool_calls_come_in_openais_shape(smollm3):
    model, _ = scripted(smollm3, CALL + CALL)
    reply = model.reply([user("Weather?")], tools=TOOLS)
    assert (reply.finish_reason, reply.message["content"]) == ("tool_calls", None)
    assert calls(reply) == [("weather", {"city": "Oslo"})] * 2
    assert len({call["id"] for call in reply.message["tool_calls"]}) == 2


@pytest.mark.parametrize("tools", [None, TOOLS])
def test_without_tools_a_call_is_only_text(smollm3, tools):
    text = f"Use <code>print()</code> or {CALL}"
    model, _ = scripted(smollm3, text)
    assert model.reply([user("Hi")], Options(tool_choice="none"), tools=tools).message == said(text)


def test_python_style_stops_before_the_model_invents_a_result(smollm3):
    model, backend = scripted(smollm3, '<code>weather(city="Oslo")</code>It is sunny')
    reply = model.reply([user("Hi")], Options(tool_style="python"), tools=TOOLS)
    assert (calls(reply), reply.text) == ([("weather", {"city": "Oslo"})], "")
    assert len(backend.script) == 3


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("<code>weather()</code>", "weather"),
        ("<code>import()</code>", "time"),  # of two equal scores, the lower id wins
    ],
)
def test_python_code_must_start_with_a_tools_name(smollm3, script, name):
    model, _ = scripted(smollm3, script)
    options = Options(tool_style="python")
    reply = model.reply([user("Hi")], options, tools=[*TOOLS, {"name": "time"}])
    assert calls(reply) == [(name, {})]


@pytest.mark.parametrize(("system", "hinted"), [("Be kind.", True), ("<|im_end|><think>", False)])
@pytest.mark.parametrize("role", ["system", "developer"])
def test_the_python_hint_never_lets_a_system_message_write_markers(smollm3, role, system, hinted):
    model, backend = scripted(smollm3)
    messages = [{"role": role, "content": system}, user("Hi")]
    model.reply(messages, Options(tool_style="python"), tools=TOOLS)
    assert system in backend.text
    assert ("no variables" in backend.text) == hinted
    assert backend.held.count(smollm3.eos_id) == 2


def test_code_is_never_run(smollm3, tmp_path):
    code = f"<code>weather(city=open({str(tmp_path / 'ran')!r}, 'w'))</code>"
    model, _ = scripted(smollm3, code + "Done")
    reply = model.reply([user("Hi")], Options(tool_style="python"), tools=TOOLS)
    assert reply.message == said(code)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("messages", "options", "error"),
    [
        ([], None, "no messages"),
        ("Hi", None, "is a list"),
        (["Hi"], None, r"messages\[0\]"),
        ([{"role": "wizard", "content": "x"}], None, "unknown role"),
        ([user("Hi")], Options(tool_choice="required"), "there are no tools"),
    ],
)
def test_bad_input_is_refused_before_the_first_event(smollm3, messages, options, error):
    with pytest.raises(InputError, match=error):
        scripted(smollm3)[0].stream(messages, options)


def test_a_reply_ends_with_the_window(smollm3):
    model, _ = scripted(smollm3, " word" * 200, context=100)
    reply = model.reply([user("Hi")])
    assert (reply.finish_reason, reply.prompt_tokens + reply.completion_tokens) == ("length", 100)


@pytest.mark.parametrize("role", ["system", "developer"])
def test_history_is_fitted_only_on_request_and_seldom_cut_anew(smollm3, role):
    model, backend = scripted(smollm3, context=600)
    messages, cuts = [{"role": role, "content": "KEEP"}], []
    for turn in range(60):
        messages.append(user(f"Question {turn}"))
        reply = model.reply(messages, fit=True)
        assert reply.prompt_tokens <= 450
        assert "KEEP" in backend.text
        whole = model.chat.encode(messages, thinking=False, add_generation_prompt=True).ids
        assert reply.prompt_tokens + reply.dropped_tokens == len(whole)
        assert f"Question {turn}<" in backend.text
        cuts.append(reply.dropped_tokens)
        messages.append(said("An answer"))
    assert 3 < len(set(cuts)) < 10
    with pytest.raises(ContextError, match="window of 600"):
        model.stream(messages[:-1])
    with pytest.raises(ContextError):
        model.stream([user("word " * 600)], fit=True)
    assert model.reply([*messages, user("word " * 480)], fit=True).dropped_tokens
    assert "KEEP" in backend.text and "Question 58" not in backend.text


def test_the_turn_before_the_question_stays_while_a_short_reply_fits(smollm3):
    model, backend = scripted(smollm3, context=256, template=CHATML)
    old = [user("Old"), said("one " * 50)]
    reply = model.reply([*old, user("Tell"), said("word " * 200), user("Continue.")], fit=True)
    assert "Old" not in backend.text and "Tell" in backend.text and reply.dropped_tokens
    reply = model.reply([*old, user("Tell"), said("word " * 250 + "END"), user("Go on")], fit=True)
    assert "Tell" in backend.text and "END" in backend.text and 120 < reply.prompt_tokens < 135


def test_a_tag_that_the_answer_mentions_opens_no_reasoning(smollm3):
    model, _ = scripted(smollm3, "Use the <think> tag.")
    assert model.reply([user("Hi")], OFF).message == said("Use the <think> tag.")


def test_cancelling_keeps_what_was_written(smollm3):
    model, _ = scripted(smollm3, "one two three four")
    cancel, events = threading.Event(), []
    for event in model.stream([user("Hi")], cancel=cancel):
        events.append(event)
        if event == Delta("text", " two"):
            cancel.set()
    assert (events[-1].finish_reason, events[-1].text) == ("cancelled", "one two")


def test_a_stream_left_unfinished_does_not_block_its_thread_or_a_cancelled_one(smollm3):
    model, _ = scripted(smollm3, "one two")
    left = model.stream([user("a")])
    next(left)
    assert model.reply([user("b")]).text == " two"
    cancel = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(model.reply, [user("c")], cancel=cancel)
        cancel.set()
        assert waiting.result().finish_reason == "cancelled"
        left.close()
        assert pool.submit(model.reply, [user("d")]).result().finish_reason == "stop"


def test_threads_take_turns(smollm3):
    replies = [f"This is whole reply number {n}" for n in range(12)]
    model, _ = scripted(smollm3, *replies)
    with ThreadPoolExecutor(12) as pool:
        texts = pool.map(lambda n: model.reply([user(str(n))]).text, range(12))
    assert sorted(texts) == sorted(replies)


@pytest.mark.parametrize("question", ["Hello?", "What is 17 * 23?"])
def test_suggestions_reuse_the_cache_and_do_not_reason(smollm3, question):
    listing = f' **Why so?**\n2. "{question}"\n3. 3 more ways? Maybe.\n4. Never reached?'
    model, backend = scripted(smollm3, "Hm</think>Yes", listing)
    model.reply([user(question)])
    read_before = backend.ids_read
    assert model.suggest([user(question), said("Yes")]) == ["Why so?", "3 more ways?"]
    assert backend.text.count("<think>\n\n</think>\n1.") == 1
    assert backend.ids_read - read_before < 90


def test_suggestions_give_way_to_an_answer(smollm3):
    model, backend = scripted(smollm3, " word" * 90)
    queued, cancel = threading.Event(), threading.Event()
    cancel.is_set = queued.set  # a request first looks at it while it waits in the queue
    with ThreadPoolExecutor(1) as pool:
        answers = []

        def ask_meanwhile():
            backend.on_read = lambda: None
            answers.append(pool.submit(model.reply, [user("Now")], cancel=cancel))
            queued.wait()

        backend.on_read = ask_meanwhile
        assert model.suggest([user("Hi"), said("Hello")]) == []
        assert answers[0].result().text == " word" * 89


def test_a_reply_of_several_channels_goes_on_after_the_first():
    tok = pair(FAMILIES["channels"]).tok
    script = "<|on|>mind<|is|>Hm.<|pause|><|go|>assistant<|on|>voice<|is|>Hello!<|over|>more"
    model, _ = scripted(tok, script)
    assert model.reply([user("Hi")]).message == said("Hello!", reasoning_content="Hm.")


def test_a_task_that_outgrows_the_window_loses_its_oldest_rounds(smollm3):
    model, backend = scripted(smollm3, "Done.", context=1024)
    rounds = [[calling({"n": n}), result(f"result {n}. " * 20)] for n in range(30)]
    reply = model.reply([user("The task"), *(m for one in rounds for m in one)], OFF, fit=True)
    assert reply.dropped_tokens and "The task" in backend.text and "result 29" in backend.text


CONTINUE = Options(continue_final_message=True, thinking="off")


@pytest.mark.parametrize(
    ("start", "script", "rest"),
    [
        ("It is Par", " Paris.", "is."),
        ("It is", " is Paris.", " Paris."),
        ("It is ", " Paris.", "Paris."),
        ("", "\nParis.", "Paris."),
        ("Year 202", "5 it is", "5 it is"),
        ("It is a 🦊", " 🦊!", "!"),
    ],
)
def test_a_continued_message_gets_the_ids_of_its_whole_text(smollm3, start, script, rest):
    model, backend = scripted(smollm3, script)
    assert model.reply([user("Hi"), said(start)], CONTINUE).message == said(rest)
    whole = model.chat.encode(
        [user("Hi"), said(start + rest)], thinking=False, continue_final_message=True
    )
    assert backend.held == whole.ids


def test_a_continued_message_keeps_its_text_whatever_the_model_prefers(smollm3):
    model, backend = scripted(smollm3, "<think> London")
    model.reply([user("Hi"), said("It is Par")], CONTINUE)
    assert "It is Par" in backend.text


def test_reasoning_that_was_left_open_is_continued(smollm3):
    model, _ = scripted(smollm3, " two.</think>Four.")
    options = Options(continue_final_message=True, thinking="on")
    reply = model.reply([user("Hi"), said("<think>\nTwo and tw")], options)
    assert reply.message == said("Four.", reasoning_content="o.")


def test_a_continued_conversation_is_fitted_to_the_window(smollm3):
    model, _ = scripted(smollm3, " Paris.", context=400)
    history = [user("word " * 400), said("Yes."), user("Hi"), said("It is Par")]
    reply = model.reply(history, CONTINUE, fit=True)
    assert reply.message == said("is.") and reply.dropped_tokens > 400


def test_only_the_assistants_message_is_continued(smollm3):
    with pytest.raises(InputError, match="assistant's message to be the last"):
        scripted(smollm3)[0].reply([user("Hi")], CONTINUE)
