import pickle

import numpy
import pytest

from lexel import Tokenizer
from lexel.errors import InputError, LexelError
from lexel.runtime import Runtime
from tests.chat.material import (
    EVERY,
    EXCHANGE,
    TALK,
    assistant,
    calling,
    needed_tools,
    pair,
    result,
    system,
    tool,
    user,
)
from tests.chat.test_interface import NO_CALLS, WITH_CALLS


def letters(tok, text):
    """`text` as no encoder would cut it."""
    return [tok.encode(letter, add_special_tokens=False)[-1] for letter in text]


def picked(prompt, mask):
    return [id for id, bit in zip(prompt.ids, mask, strict=True) if bit]


@pytest.mark.parametrize("name", EVERY)
def test_appending_equals_a_full_encode(name):
    chat, tools = pair(name).chat, needed_tools(name)
    messages = [user("a <think> /no_think"), assistant("<think>\nhm\n</think>\n\nb"), *TALK]
    messages += [] if name.startswith(NO_CALLS) else EXCHANGE
    conversation = chat.conversation(tools=tools)
    for n, message in enumerate(messages, 1):
        conversation.append(message)
        if message.get("tool_calls"):
            continue
        whole = chat.encode(messages[:n], tools=tools, add_generation_prompt=True)
        assert conversation.prompt() == whole


@pytest.mark.parametrize("name", ["reasoning", "brackets", "unclosed", "marked"])
def test_only_new_text_reaches_the_encoder(name, monkeypatch):
    both = pair(name)
    conversation = both.chat.conversation([user("long " * 500), assistant("reply " * 500)] * 5)
    conversation.prompt()
    sent = []
    for owner, method in (Runtime, "encode_part"), (Tokenizer, "encode_with_offsets"):
        real = getattr(owner, method)

        def counting(self, text, *given, real=real, **options):
            sent.append(len(text.encode()))
            return real(self, text, *given, **options)

        monkeypatch.setattr(owner, method, counting)
    branch = conversation.copy()
    branch.append(user("x" * 100))
    branch.prompt()
    assert 100 <= sum(sent) < 130


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize("name", EVERY)
def test_sampled_ids_stay_after_the_prompt_they_came_from(name, thinking):
    both = pair(name)
    conversation = both.chat.conversation(tools=needed_tools(name), thinking=thinking)
    think = [both.tok.markers[tag] for tag in ("<think>", "</think>")]
    reply = [think[0], *letters(both.tok, " the "), think[1], *letters(both.tok, "\n\nhello ")]
    conversation.append(user("a"))
    first = conversation.prompt().ids
    for _ in range(2):
        conversation.append_sampled(numpy.array(reply))
        assert picked(last := conversation.prompt(), last.sampled_mask)[-len(reply) :] == reply
        conversation.append(user("b"))
    prompt = conversation.prompt()
    assert picked(prompt, prompt.sampled_mask) == reply * 2
    assert prompt.ids[: len(first) + len(reply)] == first + reply

    # Cut short, the reply gets the end-of-turn token that an appended message has. Tags before
    # that token would close blocks that the reply may never have opened.
    written = both.chat.encode([user("a"), assistant("7"), user("b")], tools=needed_tools(name))
    ending = both.runs(written)[0].partition("7")[2]
    if len(tags := both.markers_in(picked(written, written.assistant_mask))) > 1:
        ending = ending[ending.rfind(tags[-1]) :]
    assert both.runs(prompt) == [both.tok.decode(reply) + ending] * 2


@pytest.mark.parametrize("name", ["reasoning", "brackets", "marked", "prose"])
def test_a_finished_reply_gets_no_second_end_of_turn(name):
    both = pair(name)
    whole = both.chat.encode(TALK[:3], add_generation_prompt=True)
    conversation = both.chat.conversation(TALK[:1])
    start = len(conversation.prompt().ids)
    reply = picked(whole, whole.assistant_mask)[int(whole.assistant_mask[start - 1]) :]
    conversation.append_sampled(reply)
    conversation.append(TALK[2])
    prompt = conversation.prompt()
    assert prompt.ids == whole.ids
    assert picked(prompt, prompt.sampled_mask) == reply


def test_a_sampled_header_that_ends_the_turn_is_not_written_twice():
    both = pair("unclosed")
    conversation = both.chat.conversation([user("a")])
    conversation.append_sampled([*letters(both.tok, "b"), both.tok.markers["<|user|>"]])
    conversation.append(user("c"))
    expected = both.ids([user("a"), assistant("b"), user("c")], add_generation_prompt=True)
    assert conversation.prompt().ids == expected


@pytest.mark.parametrize("name", WITH_CALLS)
def test_a_tool_result_can_follow_sampled_ids(name):
    both = pair(name)
    tools = None if name.startswith("deepseek") else [tool()]
    conversation = both.chat.conversation([user("a")], tools=tools)
    reply = letters(both.tok, "the call")
    for n in range(2):  # some templates write only the first result that has an id
        conversation.append_sampled(reply)
        conversation.prompt()
        conversation.append({**result("wet"), "tool_call_id": f"call000{n}0"})
        conversation.append({**result("cold"), "tool_call_id": f"call000{n}1"})
    prompt = conversation.prompt()
    assert picked(prompt, prompt.sampled_mask) == reply * 2
    text = both.tok.decode(prompt.ids)
    assert text.count("wet") == text.count("cold") == 2 and "sampled" not in text


def test_the_results_of_sampled_calls_are_numbered_as_those_of_written_ones():
    both = pair("Cohere2MoE")
    call = {**calling({"city": "Oslo"}, {"city": "Rome"}), "reasoning": "Look."}
    results = [result("wet"), {**result("dry"), "tool_call_id": "call00001"}]
    written = both.chat.encode([user("a"), call], tools=[tool()])
    conversation = both.chat.conversation([user("a")], tools=[tool()])
    conversation.append_sampled(picked(written, written.assistant_mask))
    for message in results:
        conversation.append(message)
        prompt = conversation.prompt()
    messages = [user("a"), call, *results]
    assert prompt.ids == both.ids(messages, tools=[tool()], add_generation_prompt=True)


def test_copies_and_pickles_are_independent():
    both = pair("reasoning")
    message = user(["<think>"])
    conversation = both.chat.conversation([message])
    conversation.append_sampled(letters(both.tok, "the"))
    before = conversation.prompt()
    message["content"].append("changed")
    for other in conversation.copy(), pickle.loads(pickle.dumps(conversation)):
        assert other.prompt() == before
        other.append(user("more"))
        other.prompt().ids.clear()
    assert conversation.prompt() == before


def test_bad_input_leaves_the_conversation_as_it_was():
    conversation = pair("reasoning").chat.conversation(TALK[:1])
    before = conversation.prompt()
    with pytest.raises(LexelError, match="999999"):
        conversation.append_sampled([1, 999999])
    with pytest.raises(TypeError):
        conversation.append_sampled("text")
    with pytest.raises(InputError, match=r"messages\[1\]"):
        conversation.append({"role": "robot", "content": ""})
    assert conversation.prompt() == before


def test_a_budget_drops_the_oldest_whole_turns():
    chat = pair("reasoning").chat
    interrupted = [*EXCHANGE[:2], user("Hurry"), *EXCHANGE[2:]]
    turns = [TALK[:2], EXCHANGE, interrupted, TALK[2:], EXCHANGE[:3]]
    conversation = chat.conversation([system("Rules"), *(m for turn in turns for m in turn)])

    def from_turn(n):
        kept = [system("Rules"), *(m for turn in turns[n:] for m in turn)]
        return chat.encode(kept, add_generation_prompt=True)

    for n in range(len(turns)):
        assert conversation.prompt(len(from_turn(n).ids)) == from_turn(n)
        if n:
            assert conversation.prompt(len(from_turn(n - 1).ids) - 1) == from_turn(n)
    least = len(from_turn(-1).ids)
    with pytest.raises(InputError, match=f"does not fit in {least - 1} tokens.*takes {least}"):
        conversation.prompt(least - 1)
    assert conversation.prompt() == from_turn(0)


def test_masks_are_cut_with_the_ids():
    both = pair("reasoning")
    conversation = both.chat.conversation()
    for text in ("old", "new"):
        conversation.append(user("a"))
        conversation.append_sampled(letters(both.tok, text))
    conversation.append(user("b"))
    prompt = conversation.prompt(len(conversation.prompt().ids) - 1)
    assert both.runs(prompt) == ["new<|close|>"]
    assert both.runs(prompt, prompt.sampled_mask) == ["new"]


def test_rewritten_text_is_forgotten():
    conversation = pair("prose").chat.conversation()
    for _ in range(40):
        conversation.append(user("word " * 1000))
        conversation.append(assistant("b"))
    for _ in range(12):
        conversation.append(user("a"))
        conversation.prompt()
    encoder = conversation._encoder
    assert sum(map(len, [*encoder, *encoder._offsets])) < 6 * 200_000


def sampled_calls(name, *tools):
    """A conversation that ends in sampled calls to `tools`, and the message parsed from them."""
    both = pair(name)
    message = calling(*({"n": n} for n in range(len(tools))))
    for call, tool_name in zip(message["tool_calls"], tools, strict=True):
        call["function"]["name"] = tool_name
    written = both.chat.encode([user("a"), message], tools=[tool()])
    ids = picked(written, written.assistant_mask)
    conversation = both.chat.conversation([user("a")], tools=[tool()])
    parsed = both.chat.parse(ids, prompt=conversation.prompt())
    conversation.append_sampled(ids)
    return conversation, parsed


@pytest.mark.parametrize(
    ("name", "tools", "by"),
    [
        ("Cohere2MoE", "ff", "id"),
        ("Cohere2MoE", "fg", "name"),
        ("Kimi-K3", "ffg", "id"),
        ("Kimi-K3", "fg", "name"),
        ("google-gemma-4-31B-it", "fg", "id"),
        ("mistralai-Mistral-Nemo-Instruct-2407", "ff", "id"),
        ("openai-gpt-oss-120b", "f", "id"),
        ("openai-gpt-oss-120b", "f", "being alone"),
    ],
)
def test_results_in_any_order_find_their_sampled_calls(name, tools, by):
    both = pair(name)
    conversation, parsed = sampled_calls(name, *tools)
    start, results = len(conversation.prompt(add_generation_prompt=False).ids), []
    for n, call in reversed(list(enumerate(parsed["tool_calls"]))):
        call["id"] = call["id"] if by == "id" else f"mine{n}"
        named = {"name": call["function"]["name"]} if by == "name" else {}
        results.append({"role": "tool", "content": f"got{n}", "tool_call_id": call["id"], **named})
        conversation.append(results[-1])
        prompt = conversation.prompt()
    whole = both.chat.render(
        [user("a"), parsed, *results], tools=[tool()], add_generation_prompt=True
    )
    ending = both.tok.decode(prompt.ids[start:])
    assert ending.count("got") == len(tools) and whole.endswith(ending)


def test_a_name_is_not_guessed_from_the_order_of_results():
    conversation, _ = sampled_calls("google-gemma-4-31B-it", "f", "g")
    conversation.append({"role": "tool", "content": "wet", "tool_call_id": "mine"})
    with pytest.raises(InputError, match='"name", or the "tool_call_id"'):
        conversation.prompt()
