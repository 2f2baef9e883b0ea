"""The second promise, for pickles: what a release pickled still opens, and behaves as a new one.

With a release installed, `python -m tests.test_released_pickles NAME` stores its pickles.
"""

import lzma
import pickle
import sys
from datetime import datetime
from pathlib import Path

import pytest

import lexel
from lexel import adapt, assistant, chat, compat, corpus, train

ROOT = Path(__file__).parent.parent
RELEASED = ROOT / "tests/released"
TEMPLATE = (
    "{{ tools | tojson if tools }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "<|end|>{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
TEXT = "Hello, wörld! 12345 <|end|>"
MESSAGES = [
    {"role": "user", "content": TEXT},
    {"role": "assistant", "content": "", "tool_calls": [{"name": "f", "arguments": {"x": 1}}]},
    {"role": "tool", "content": "2"},
]


def objects():
    """One of each public class that can be pickled, made by public calls alone."""
    tok = lexel.load("tests/stored/tokenizer-v1.bin")
    template = chat.Chat(tok, TEMPLATE)
    conversation = template.conversation(MESSAGES, tools=[{"name": "f"}], now=datetime(2026, 1, 1))
    conversation.append_sampled(tok.encode("Two.", add_special_tokens=False))
    auto = compat.AutoTokenizer.from_pretrained("tests/stored/tokenizer-v1.bin")
    auto.add_tokens([added := compat.AddedToken("<new>", lstrip=True)])
    auto.add_special_tokens({"pad_token": "<padding>"})
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"He": 256}
    shards = corpus.open_shards("tests/stored/shards-v1/npy")
    shards.folder = Path("tests/stored/shards-v1/npy")
    check = adapt.Check("accuracy", 0.5, 0.4, True)
    counts = {"prompt_tokens": 3, "cached_tokens": 0, "completion_tokens": 2}
    counts |= {"reasoning_tokens": 0, "dropped_tokens": 0}
    return {
        "Tokenizer": tok,
        "Batch": tok.encode_batch([TEXT, ""]),
        "Chat": template,
        "Conversation": conversation,
        "AutoTokenizer": auto,
        "BatchEncoding": auto([TEXT, "a"], padding=True),
        "Encoding": compat.tiktoken.Encoding(
            "tiny", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={"<|end|>": 257}
        ),
        "Shards": shards,
        "Windows": shards.windows(4, masks=True),
        "errors": [lexel.LexelError("base"), assistant.ContextError("full"), refusal(template)],
        "values": [
            template.encode(MESSAGES),
            added,
            *(chat.Text("a"), chat.Reasoning("b"), chat.ToolCall("f", {"x": 1}, "id")),
            lexel.check_dcot_tags("<TEMP_LOW> Think."),
            *(shards.manifest, corpus.Progress(1, 2, 3, 4), corpus.Selection(1, 2, 0.5, 3, 0)),
            *(train.Check("bytes", True, "256"), check, adapt.Report([check], Path("m"), None)),
            *(assistant.Options(thinking="off", stop=["x"]), assistant.Delta("text", "a")),
            assistant.ToolResult("f", {"x": 1}, "2"),
            assistant.Reply(message=MESSAGES[1], finish_reason="stop", thinking=False, **counts),
        ],
    }


def refusal(template):
    with pytest.raises(lexel.LexelError) as caught:
        template.encode([5])
    return caught.value


BEHAVIOUR = {
    "Tokenizer": lambda tok: (tok.fingerprint, tok.encode_with_offsets(TEXT), tok.stop_ids),
    "Batch": lambda batch: batch.tolist(),
    "Chat": lambda template: template.encode(MESSAGES),
    "Conversation": lambda conversation: conversation.prompt(),
    "AutoTokenizer": lambda auto: (dict(auto([TEXT, "a <new>"], padding=True)), auto.get_vocab()),
    "BatchEncoding": dict,
    "Encoding": lambda encoding: encoding.encode(TEXT, allowed_special="all"),
    "Shards": lambda shards: [document.tolist() for document in shards],
    "Windows": lambda windows: [[part.tolist() for part in window] for window in windows],
    "errors": lambda errors: [(type(error), str(error)) for error in errors],
    "values": list,
}


@pytest.mark.parametrize("release", ["f0c3d24"])
def test_a_releases_pickles_behave_as_new_objects(release, monkeypatch):
    monkeypatch.chdir(ROOT)
    stored = pickle.loads(lzma.decompress((RELEASED / f"{release}.pickle.xz").read_bytes()))
    fresh = objects()
    again = pickle.loads(pickle.dumps(fresh))
    for name, behaviour in BEHAVIOUR.items():
        assert type(stored[name]) is type(fresh[name])
        assert behaviour(stored[name]) == behaviour(fresh[name]) == behaviour(again[name]), name


if __name__ == "__main__":
    RELEASED.mkdir(exist_ok=True)
    (RELEASED / f"{sys.argv[1]}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(objects())))
