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
from lexel.compat.backend import Backend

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
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "absolute", lambda path: path)  # so that they open in any checkout
        packed = corpus.open_shards(shards.folder).packed(32)
        mixed = corpus.mix({shards.folder: 1}, 4, seed=7, rank=1, world_size=2, start=3)
    logprob = assistant.Logprob(b"a", -0.5, (assistant.Logprob(b"b", -1.5),))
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
        "Features": template.features(max_tokens=60, tools=[{"name": "f"}]),
        "Packed": packed,
        "Mix": mixed,
        "later values": [
            *tok.chunks(TEXT, 12),
            tok.heal("ab a"),
            assistant.Delta("text", "a", (logprob,)),
            chat.ToolCallDelta("f", '{"x"', "id"),
        ],
    }


def backend():
    """Lexel's part of a transformers tokenizer. The rest of the pickle is transformers' own."""
    from lexel.compat.transformers import from_pretrained

    return from_pretrained("tests/stored/hf-settings-1").backend_tokenizer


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
    "Features": lambda features: features({"messages": MESSAGES[:2]}),
    "Packed": lambda packed: (
        repr(packed),
        [{k: v.tolist() for k, v in r.items()} for r in packed],
    ),
    "Mix": lambda mixed: [mixed[index].tolist() for index in range(12)],
    "later values": list,
}
# What each release lacks.
RELEASES = {"f0c3d24": {"Features", "Packed", "Mix", "later values"}, "9bbbf54": set()}


def read(name):
    return pickle.loads(lzma.decompress((RELEASED / f"{name}.pickle.xz").read_bytes()))


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_pickles_behave_as_new_objects(release, monkeypatch):
    monkeypatch.chdir(ROOT)
    stored, fresh = read(release), objects()
    again = pickle.loads(pickle.dumps(fresh))
    for name in sorted(BEHAVIOUR.keys() - RELEASES[release]):
        behaviour = BEHAVIOUR[name]
        assert type(stored[name]) is type(fresh[name])
        assert behaviour(stored[name]) == behaviour(fresh[name]) == behaviour(again[name]), name


def test_a_pickled_back_end_of_transformers_still_runs_on_lexel():
    stored, tok = read("9bbbf54-backend"), lexel.load(ROOT / "tests/stored/hf-settings-1")
    assert type(stored) is Backend and stored.compiled()
    assert stored.encode("abc ab").ids == tok.encode("abc ab")


if __name__ == "__main__":
    RELEASED.mkdir(exist_ok=True)
    for name, value in ((sys.argv[1], objects()), (f"{sys.argv[1]}-backend", backend())):
        (RELEASED / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(value)))
