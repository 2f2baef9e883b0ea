"""encode --chat and count --chat."""

import json
import re
from dataclasses import replace

import pytest

from lexel.chat import Chat
from lexel.corpus import open_shards
from lexel.tokenizer import from_definition, runtime_of
from tests.chat.material import EXCHANGE, TALK, tool
from tests.cli.program import error, on_terminal, output, run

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


def test_a_record_means_the_same_to_encode_and_to_shard(prompts, smollm3, tmp_path):
    question = {"role": "user", "content": "Hi"}
    records = [
        {"messages": [question]},
        {"messages": [question], "add_generation_prompt": True},
        {"messages": [question], "chat_template_kwargs": {"enable_thinking": False}},
        {"messages": [{"role": "developer", "content": "Be brief."}, question]},
        {"messages": [question, {"role": "assistant", "content": "Well"}]},
    ]
    records.append(records[-1] | {"continue_final_message": True})
    # Unlike SmolLM3's, this template prints no date, which could change between the commands.
    template = (
        "{{ enable_thinking }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    definition = runtime_of(smollm3).definition
    settings = replace(definition.settings, chat_templates={"default": template})
    tokenizer = from_definition(replace(definition, settings=settings))
    runtime_of(tokenizer).compiled.save(tmp_path / "tokenizer.bin")
    (tmp_path / "options.jsonl").write_text("\n".join(map(json.dumps, records)))

    encoded = map(json.loads, output("encode", "--chat", "--json", "options.jsonl").splitlines())
    assert run("shard", "--chat", "options.jsonl", "--out", "out").returncode == 0
    shards = open_shards("out")
    stored = [(ids.tolist(), shards.mask(n).tolist()) for n, ids in enumerate(shards)]
    assert stored == [(one["ids"], one["assistant_mask"]) for one in encoded]
    assert len({tuple(ids) for ids, _ in stored}) == len(records)
