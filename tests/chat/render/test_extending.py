"""A growing conversation skips its old turns only where that changes nothing."""

import pickle
import random
from datetime import datetime

import pytest

from lexel.chat import Prompt
from lexel.chat.jinja.template import Template
from tests.chat.material import EVERY, assistant, calling, needed_tools, pair, result, system, user
from tests.chat.test_interface import NO_CALLS

NOW = datetime(2026, 1, 2)
TURN = "<|go|>{{ m.role }}:{{ m.content }}<|stop|>"


def loop(inside="", before="", after="", over="messages"):
    ending = "{{ '<|go|>assistant:' if add_generation_prompt }}"
    return f"{before}{{% for m in {over} %}}{inside}{TURN}{{% endfor %}}{after}{ending}"


LAST_QUESTION = (
    "{% set ns = namespace(last=0) %}{% for m in messages %}"
    "{% if m.role == 'user' %}{% set ns.last = loop.index0 %}{% endif %}{% endfor %}"
)
LEAVE_OLD_TURNS = {
    "bounded": loop("{{ '!' if loop.index0 > ns.last }}", LAST_QUESTION),
    "until the last": loop("{{ '!' if loop.index0 == messages | length - 1 }}"),
    "plain": loop(),
    "numbered": loop("{{ loop.index }}{{ '!' if loop.index0 == 15 }}"),
    "counted": loop(
        "{% set ns.n = ns.n + 1 %}{{ ns.n }}", "{% set ns = namespace(n=0) %}", "{{ ns.n }}"
    ),
    "neighbours": loop(
        "{{ messages[loop.index0 + 1].role if not loop.last }}{{ loop.previtem is defined }}"
    ),
    "sliced": loop(
        "{{ say(m) }}", "{% macro say(x) %}{{ x.role | upper }}{% endmacro %}", over="messages[0:]"
    ),
}
CHANGE_OLD_TURNS = {
    "trailing bound": loop("{{ '!' if loop.index0 > messages | length - 9 }}"),
    "bound that fails": loop("{{ '!' if false and loop.index0 > absent.last }}"),
    "shown bound": loop("{{ ns.last > 13 if loop.index0 != ns.last }}", LAST_QUESTION),
    "length": loop("{{ '!' if loop.length > 13 }}"),
    "from the end": loop("{{ loop.revindex }}"),
    "global length": loop(
        "{{ '!' if loop.first and long }}", "{% set long = messages | length > 13 %}"
    ),
    "last item": loop("{{ messages[-1].content if loop.first }}"),
    "far ahead": loop("{{ messages[14].content if loop.first and messages[14] is defined }}"),
    "through a macro": loop(
        "{{ f() if loop.first }}", "{% macro f() %}{{ messages | length > 13 }}{% endmacro %}"
    ),
    "renamed macro": loop(
        "{{ g() if loop.first }}",
        "{% macro f() %}{{ messages | length > 13 }}{% endmacro %}{% set g = f %}",
    ),
    "cycler": loop("{{ c.next() }}", "{% set c = cycler(1, 2, 3, 4, 5, 6, 7) %}"),
    "heading": loop(before="{{ messages | length > 13 }}"),
    "recent only": loop(
        over="messages",
        before="{% if messages | length < 14 %}",
        after="{% else %}!{% for m in messages %}" + TURN + "{% endfor %}{% endif %}",
    ),
    "twice": loop(after="{% for m in messages %}{{ m.content }};{% endfor %}"),
    "repeats the first": loop(after="{{ messages[0].content | replace('-', '') }}"),
    "assigned later": loop("{{ bos_token }}", after="{% set bos_token = 1 %}"),
}


def talk(count):
    texts = ["<|st-op|>", *(f"text {n}" for n in range(1, count))]
    return [(assistant if n % 2 else user)(text) for n, text in enumerate(texts)]


def check_every_prompt(chat, messages, **options):
    conversation = chat.conversation(now=NOW, **options)
    for n, message in enumerate(messages, 1):
        conversation.append(message)
        if not message.get("tool_calls") and message["role"] != "system":
            ends = {"add_generation_prompt": n % 5 > 0}
            assert conversation.prompt(**ends) == chat.encode(
                messages[:n], now=NOW, **ends, **options
            )
    return conversation


@pytest.mark.parametrize("name", [*LEAVE_OLD_TURNS, *CHANGE_OLD_TURNS])
def test_every_prompt_equals_a_full_encode(name):
    check_every_prompt(pair((LEAVE_OLD_TURNS | CHANGE_OLD_TURNS)[name]).chat, talk(22))


@pytest.mark.parametrize("name", EVERY)
def test_so_does_every_prompt_of_a_long_task(name):
    rng, messages = random.Random(name), []
    for n in range(4):
        messages.append(user(f"question {n} <think>"))
        for step in range(0 if name.startswith(NO_CALLS) else rng.randrange(3)):
            call = calling({"city": f"{n} {step}"})
            call["tool_calls"][0]["id"] = id = f"call000{n}{step}"
            messages += [call, {**result("wet"), "tool_call_id": id}]
        messages.append(assistant(f"<think>\nhm\n</think>\n\nanswer {n}", weight=n % 2))
    check_every_prompt(pair(name).chat, messages, tools=needed_tools(name))


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("name", LEAVE_OLD_TURNS)
def test_the_template_writes_only_the_last_turns(name, sampled, monkeypatch):
    conversation = pair(LEAVE_OLD_TURNS[name]).chat.conversation(talk(201))
    conversation.prompt()
    written, render = [], Template.render

    def counted(*given, **options):
        run = render(*given, **options)
        written.append(run.text.count("<|go|>"))
        return run

    monkeypatch.setattr(Template, "render", counted)
    for _ in range(10):
        conversation.append_sampled([70]) if sampled else conversation.append(assistant("a"))
        conversation.append(user("b"))
        conversation.prompt()
    assert 0 < max(written) <= 10


@pytest.mark.parametrize("name", ["plain", "heading", "from the end"])
def test_the_next_prompt_starts_with_the_last_one_and_the_sampled_ids(name):
    conversation = pair((LEAVE_OLD_TURNS | CHANGE_OLD_TURNS)[name]).chat.conversation(talk(1))
    for n in range(12):
        before = conversation.prompt().ids
        conversation.append_sampled([70, n])
        conversation.append(user("b"))
        after = conversation.prompt()
        assert after.ids[: len(before) + 2] == [*before, 70, n]
        assert sum(after.sampled_mask) == 2 * (n + 1)
    assert pickle.loads(pickle.dumps(conversation)).prompt() == after


def test_a_later_message_that_is_written_before_a_sampled_reply_is_not_lost():
    first = "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
    both = pair(loop(before=first, over="messages | rejectattr('role', 'eq', 'system')"))
    conversation = both.chat.conversation(talk(9))
    conversation.append_sampled([70])
    conversation.append(system("Rules"))
    assert both.tok.decode(conversation.prompt().ids).startswith("Rules")


def test_a_prompt_is_a_value_of_its_own():
    conversation = pair(loop()).chat.conversation(talk(9))
    expected = pickle.loads(pickle.dumps(conversation.prompt()))
    assert Prompt(**vars(conversation.prompt())) == expected
    for column in vars(expected):
        getattr(conversation.prompt(), column).clear()
    assert conversation.prompt() == expected
