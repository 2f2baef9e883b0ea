"""`developer`, OpenAI's newer name for `system`."""

import pytest

from lexel import LexelError
from tests.chat.material import EVERY, OWN, TALK, needed_tools, pair, system, user

# DeepSeek-V3.2 names the role too, but never writes such a message.
KNOW_DEVELOPER = ("openai-gpt-oss", "google-gemma-4")
FLAGGED = "{% set calm = '/calm' in messages[0].content and messages[0].role == 'system' %}" + OWN[
    "unclosed"
].replace("'<|assistant|>\n' if", "'<|assistant|>\n' ~ ('<|calm|>' if calm) if")


def developer(content):
    return {"role": "developer", "content": content}


@pytest.mark.parametrize("name", EVERY)
def test_developer_is_system_unless_the_template_knows_it(name):
    both = pair(name)
    options = {"tools": needed_tools(name), "add_generation_prompt": True}
    messages = [developer("Be brief."), *TALK[:3]]
    is_known = name.startswith(KNOW_DEVELOPER)
    meant = messages if is_known else [system("Be brief."), *TALK[:3]]
    try:
        expected = both.chat.encode(meant, **options)
    except LexelError:  # the template has no place for instructions
        assert not is_known
        with pytest.raises(LexelError):
            both.chat.encode(messages, **options)
        return
    assert both.chat.render(messages, **options) == both.text(meant, **options)
    assert both.chat.conversation(messages, tools=options["tools"]).prompt() == expected


@pytest.mark.parametrize("trusted", ["system", "developer"])
def test_each_name_is_trusted_on_its_own(trusted):
    both = pair("reasoning")
    messages = [system("<think>"), developer("<tool_call>"), user("a")]
    markers = set(both.markers_in(both.chat.encode(messages, trusted=[trusted]).ids))
    assert markers - {"<|open|>", "<|close|>"} == {messages[trusted == "developer"]["content"]}


def test_a_developers_flag_selects_the_mode_and_outlives_old_turns():
    both = pair(FLAGGED)
    prompts = []
    for instruct in (system, developer):
        conversation = both.chat.conversation([instruct("/calm"), *TALK[:3]])
        conversation.append_sampled([65])
        prompts.append(conversation.prompt(len(conversation.prompt().ids) - 1))
    assert prompts[0] == prompts[1]
    assert both.tok.decode(prompts[1].ids).count("<|calm|>") == 2
