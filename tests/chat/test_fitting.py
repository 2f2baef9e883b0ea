import pytest

from lexel.errors import InputError
from tests.chat.material import TALK, calling, pair, result, system, tool, user

ROUNDS = [[calling({"city": n}, {"city": -n}), result("wet"), result("dry")] for n in range(30)]


def task(first_round=0):
    return [system("Rules"), user("Rain?"), *(m for one in ROUNDS[first_round:] for m in one)]


def size(messages, **options):
    return len(pair("reasoning").chat.encode(messages, add_generation_prompt=True, **options).ids)


def test_old_turns_go_first_and_then_old_rounds():
    chat = pair("reasoning").chat
    messages = [task()[0], *TALK, *task()[1:]]
    assert chat.fit(iter(messages), size(messages)) == messages
    assert chat.fit(messages, size(messages) - 1) == [messages[0], *messages[3:]]
    for first in (0, 1, 17, 29):
        assert chat.fit(messages, size(task(first))) == task(first)
        assert len(chat.conversation(messages).prompt(size(task(first)) + 1).ids) == size(
            task(first)
        )
    with pytest.raises(InputError, match=f"round of calls.*takes {size(task(29))}"):
        chat.fit(messages, size(task(29)) - 1)


def test_the_options_count_and_the_messages_are_the_callers_own():
    messages = task()
    kept = pair("reasoning").chat.fit(messages, size(task(20), tools=[tool()]), tools=[tool()])
    assert kept == task(20) and kept[-1] is messages[-1]
    with pytest.raises(TypeError, match="messages is a list"):
        pair("reasoning").chat.fit("Hello", 100)


def test_a_task_that_the_user_breaks_into_keeps_its_question_and_last_rounds():
    chat, more = pair("reasoning").chat, user("Continue.")
    assert chat.fit([*task(), more], size([*task(25), more])) == [*task(25), more]
    assert chat.fit([*task(), more], size([*task(29), more]) - 1) == [task()[0], more]
    answered = [*task(), TALK[1], more]
    assert chat.fit(answered, size(answered) - 1) == [task()[0], more]
