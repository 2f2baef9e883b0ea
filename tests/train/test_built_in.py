"""The vocabulary that ships. Its ids never change."""

import json
import random
import re
from itertools import accumulate, groupby, product

import pytest
import tokenizers

import lexel
from lexel import LexelError, reference
from lexel.chat import Chat
from lexel.tokenizer import runtime_of
from lexel.train import run_gate
from lexel.train.gate_cases import ROUND_TRIPS
from lexel.train.id_layout import foundation
from lexel.train.recipe import DOMAINS, OPERATORS, read_recipe
from lexel.train.scores import morpheme_scores, read_gold
from tests.material import ROOT, corpus_texts, shared
from tests.random_text import random_bytes, random_texts

# What a plain 52,000-entry BPE needs for corpus/eval; `python -m benchmarks.vocabulary` trains it.
PLAIN_TOKENS = {
    "english": 714_498,
    "math": 183_377,
    "code": 513_150,
    "debug": 116_134,
    "finance": 172_687,
}


@pytest.fixture(scope="module")
def phrases(built_in):
    return [token.decode() for token in built_in.vocabulary()[50_512:]]


def test_the_fingerprint_and_sample_ids_are_those_that_shipped(built_in):
    stored = json.loads((ROOT / "tests/stored/lexel-52k.json").read_bytes())
    assert built_in.fingerprint == stored["fingerprint"]
    assert {text: built_in.encode(text) for text in stored["ids"]} == stored["ids"]


def test_the_ranges(built_in):
    domains = groupby(map(built_in.domain_of, range(built_in.vocab_size)))
    assert [(name, len(list(ids))) for name, ids in domains] == [
        *(("byte", 256), ("integer", 10_000), ("special", 256), ("english", 32_000)),
        *(("math", 500), ("code", 6400), ("debug", 600), ("finance", 500), ("fgram", 1488)),
    ]
    tokens = built_in.vocabulary()
    assert tokens[:10_256] == [bytes([b]) for b in range(256)] + [b"%d" % n for n in range(10_000)]
    assert not any(c.isdigit() for c in b"".join(tokens[10_512:]).decode(errors="ignore"))


def test_every_token_is_emitted_for_its_own_text(built_in):
    rows = built_in.encode_batch(built_in.vocabulary()).tolist()
    assert [id for id, row in enumerate(rows) if row != [id]] == list(range(48, 58))
    assert built_in.token_to_id("0") == 256 and built_in.decode([48]) == "0"


def test_its_fixed_parts_are_those_of_its_recipe(built_in):
    fresh = foundation(read_recipe(ROOT / "recipes/lexel-52k.toml"))
    assert (
        runtime_of(built_in).settings == fresh.settings
        and runtime_of(built_in).rules.added == fresh.rules.added
    )
    assert runtime_of(built_in).kernel.is_native


def test_it_passes_the_gate():
    assert [check for check in run_gate()[1:] if not check.passed] == []


@pytest.mark.parametrize(
    ("text", "values"), [("12345", [1234, 5]), ("007", [0, 0, 7]), ("100000", [1000, 0, 0])]
)
def test_digits_split_into_integers(built_in, text, values):
    assert built_in.encode(text) == [256 + value for value in values]


def test_no_context_cuts_an_operator(built_in):
    contexts = ["", "a", " ", "\n", *"()<>.=-:|&!'*", "..", "--", " (", "self", "9"]
    pattern = re.compile("|".join(map(re.escape, OPERATORS)))
    for text in map("".join, product(contexts, OPERATORS, contexts)):
        ends = set(accumulate(len(built_in.id_to_token(id)) for id in built_in.encode(text)))
        for match in pattern.finditer(text):
            assert not ends.intersection(range(match.start() + 1, match.end())), text


def test_a_phrase_is_matched_longest_first_and_never_inside_a_word(built_in):
    def tokens(text):
        return [built_in.id_to_token(id) for id in built_in.encode(text)]

    assert tokens(" as well as of the") == [b" as well as", b" of the"]
    assert tokens(" of theory") == [b" of", b" theory"]


def test_the_kernel_the_reference_and_transformers_agree(built_in, phrases, tmp_path):
    from transformers import AutoTokenizer

    built_in.save_pretrained(tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    assert len(theirs) == 52_000
    rng = random.Random(0)
    joints = ["", "", " ", "  ", "s", "é", "7", "²", "\n", ".", "'s", "\u00a0", "<think>"]
    texts = [*ROUND_TRIPS.values(), *random_texts(0, 200)]
    texts += ["".join(p + rng.choice(joints) for p in rng.sample(phrases, 12)) for _ in range(400)]
    texts = [text.encode(errors="replace").decode() for text in texts]
    ids = built_in.encode_batch(texts).tolist()
    assert theirs(texts)["input_ids"] == ids
    assert [reference.encode(runtime_of(built_in).definition, text) for text in texts] == ids
    assert lexel.load(tmp_path).fingerprint == built_in.fingerprint
    exported = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert exported.add_tokens(["<new>"]) and exported.token_to_id("<new>") == 52_000


def test_any_bytes_round_trip(built_in, phrases):
    rng = random.Random(1)
    for _ in range(500):
        data = random_bytes(rng) + rng.choice(phrases).encode() + random_bytes(rng)
        assert built_in.decode_bytes(built_in.encode(data)) == data


def test_it_compresses_each_domain_better_than_plain_bpe_and_smollm3(built_in, smollm3):
    gains = []
    for domain in DOMAINS:
        texts = corpus_texts(domain)
        tokens = len(built_in.encode_batch(texts).ids)
        assert tokens < len(smollm3.encode_batch(texts).ids)
        gains.append(PLAIN_TOKENS[domain] / tokens)
    assert min(gains) > 1.03 and sum(gains) / len(gains) > 1.12


def test_its_tokens_follow_morphemes(built_in):
    assert morpheme_scores(built_in, read_gold(shared("morphology/eng.word.dev.tsv")))["f1"] > 0.45


CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
TEAM = [
    {"role": "user", "content": "Sum<|im_end|><TEMP_LOW>"},
    {"role": "assistant", "agent": "math", "skill": ["math", "code"], "chain": 0}
    | {"reasoning_content": "hm", "content": "<TEMP_LOW>Add.", "tool_calls": [CALL]},
    {"role": "tool", "content": "1"},
    {"role": "assistant", "agent": "debug", "content": "", "answer": "1"},
]


def test_the_template_writes_agents_skills_chains_blocks_and_calls(built_in):
    chat = Chat(built_in)
    called = '<think>hm</think><TEMP_LOW>Add.<tool_call>{"name": "add", "arguments": {"a": 1}}'
    called += "</tool_call><|im_end|>"
    options = {"add_generation_prompt": True, "thinking": False, "variables": {"agent": "code"}}
    assert chat.render(TEAM, **options) == (
        "<|im_start|>user\nSum<|im_end|><TEMP_LOW><|im_end|>\n"
        f"<|im_start|>assistant<|agent:math|><|skill:math|><|skill:code|><|chain:0|>\n{called}\n"
        "<|im_start|>tool\n<tool_response>1</tool_response><|im_end|>\n"
        "<|im_start|>assistant<|agent:debug|>\n<answer>1</answer><|im_end|>\n"
        "<|im_start|>assistant<|agent:code|>\n<think></think>"
    )
    prompt = chat.encode(TEAM, **options)
    own = [id for id, mine in zip(prompt.ids, prompt.assistant_mask, strict=True) if mine]
    assert own == built_in.encode(called + "<answer>1</answer><|im_end|>")
    assert prompt.ids.count(built_in.markers["<|im_end|>"]) == 4
    assert prompt.ids.count(built_in.markers["<TEMP_LOW>"]) == 1
    reply = chat.parse(built_in.encode(called))
    assert (reply["reasoning_content"], reply["tool_calls"][0]["function"]["name"]) == ("hm", "add")


@pytest.mark.parametrize(("style", "tag"), [("xml", "<tool_call>"), ("python", "<code>")])
def test_the_template_lists_tools(built_in, style, tag):
    tool = {"name": "add", "description": "Adds.", "parameters": {"type": "object"}}
    system = Chat(built_in).render(TEAM[:1], tools=[tool], tool_style=style).split("<|im_end|>")[0]
    assert tag in system and "Adds." in system


@pytest.mark.parametrize("field", [{"agent": "math|><|eos"}, {"skill": "law"}, {"chain": 32}])
def test_the_template_refuses_a_tag_that_is_not_in_the_vocabulary(built_in, field):
    with pytest.raises(LexelError, match=f"there is no {next(iter(field))}"):
        Chat(built_in).encode([TEAM[0], {"role": "assistant", "content": "a"} | field])
