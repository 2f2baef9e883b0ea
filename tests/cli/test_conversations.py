"""encode --chat and count --chat."""

import json
import re

import pytest

from lexel.chat import Chat
from lexel.cli._conversations import _conversations
from lexel.errors import FormatError
from lexel.tokenizer import runtime_of
from tests.chat.material import EXCHANGE, TALK, tool
from tests.cli.program import error, on_terminal, output

RECORD = {
    "messages": EXCHANGE,
    "tools": [tool()],
    "chat_template_kwargs": {"enable_thinking": False},
}


@pytest.fixture
def prompts(smollm3, tmp_path, monkeypatch):
    """Those of talks.jsonl."""
    runtime_of(smollm3).compiled.save(tmp_path / "tokenizer.bin")
    monkeypatch.setenv("LEXEL_TOKENIZER", str(tmp_path / "tokenizer.bin"))
    monkeypatch.chdir(tmp_path)
    text = f"{json.dumps(TALK, ensure_ascii=False)}\r\n\r\n{json.dumps(RECORD)}"
    (tmp_path / "talks.jsonl").write_text(text, encoding="utf-16")
    chat = Chat(smollm3)
    return chat.encode(TALK), chat.encode(EXCHANGE, tools=[tool()], thinking=False)


def test_encode_gives_ids_and_masks(prompts):
    lines = output("encode", "--chat", "talks.jsonl").splitlines()
    assert [list(map(int, line.split())) for line in lines] == [prompt.ids for prompt in prompts]
    lines = output("encode", "--chat", "talks.jsonl", "--json", "--max-tokens", 270).splitlines()
    assert json.loads(lines[1]) == {
        "source": "talks.jsonl line 3",
        "count": len(prompts[1].ids[:270]),
        "ids": prompts[1].ids[:270],
        "assistant_mask": prompts[1].assistant_mask[:270],
    }
    table = output("encode", "--chat", "--show-ids", stdin=json.dumps(TALK).encode()).decode()
    assert table.splitlines()[-2].split() == ["128012", "1", '"<|im_end|>"']


def test_a_terminal_shows_the_mask_in_colour(prompts):
    green = re.findall(r"\x1b\[1;32m(.*?)\x1b", on_terminal("encode", "--chat", "talks.jsonl"))
    masked = [id for p in prompts for id, bit in zip(p.ids, p.assistant_mask, strict=True) if bit]
    assert list(map(int, " ".join(green).split())) == masked
    assert f"\x1b[1;32m ({len(masked)} by the" in on_terminal("count", "--chat", "talks.jsonl")


def test_count(prompts):
    total = sum(len(prompt.ids) for prompt in prompts)
    assert output("count", "--chat", "talks.jsonl") == f"{total}\n".encode()
    assert json.loads(output("count", "--chat", "--json", "talks.jsonl")) == {
        "source": "talks.jsonl",
        "count": total,
        "assistant": sum(sum(prompt.assistant_mask) for prompt in prompts),
        "conversations": 2,
    }


def test_an_error_names_the_line_and_the_message(prompts):
    lines = f'{json.dumps(TALK)}\n[{{"role": "robot"}}]'.encode()
    assert "line 2: messages[0] has the unknown role" in error("count", "--chat", stdin=lines)
    assert "--plain" in error("encode", "--chat", "--plain", "talks.jsonl")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(TALK, indent=2), 1),
        (json.dumps({"messages": TALK}, indent=2), 1),
        (json.dumps([TALK, {"messages": TALK}]), 2),
        ("\n".join(map(json.dumps, TALK)), 1),
        (f"{json.dumps(TALK)}\n\ufeff{json.dumps(TALK)}\n\n", 2),
    ],
)
def test_the_shapes_of_a_file(text, count):
    assert [record["messages"] for _, record in _conversations(text, "f")] == [TALK] * count


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" \n", "f: holds no conversation"),
        ('[]\n\n{"messages":\n[}', "f line 4: not valid JSON"),
        ('{"id": 1, "turns": []}', 'no field "messages" .*"id", "turns"'),
        ('[]\n{"role": "user"}', "f line 2: single messages are mixed"),
        ('"text"', "expected a list of messages"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_explained(text, said):
    with pytest.raises(FormatError, match=said):
        list(_conversations(text, "f"))
