import json
import random

import pytest
import tiktoken

import lexel
from lexel import LexelError
from lexel.errors import FormatError, InputError
from lexel.pipeline.patterns import KIMI
from lexel.tokenizer import runtime_of
from tests.formats.saving import assert_survives_saving, mutated, put, read_definition
from tests.formats.tiktoken.rank_files import real_ranks, write_ranks
from tests.random_text import random_texts
from tests.rounds import rounds

BYTES = {bytes([byte]): byte for byte in range(256)}


def config_for(first, names=("[BOS]", "[EOS]", "<think>")):
    listed = [{"content": name, "special": name != "<think>"} for name in names]
    return {
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "added_tokens_decoder": dict(enumerate(listed, first)),
        "chat_template": "chat",
    }


def test_the_class_in_the_config_gives_the_pattern_and_the_special_tokens(tmp_path):
    # Tokens that show whether Han is kept apart from other letters.
    ranks = real_ranks() | {"a\u4f60".encode(): 12_000, "\u4f60\u597d".encode(): 12_001}
    path = write_ranks(tmp_path / "tiktoken.model", ranks)
    put(tmp_path, tokenizer_config=config_for(12_002))
    special = {"[BOS]": 12_002, "[EOS]": 12_003, "<think>": 12_004}
    special |= {f"<|reserved_token_{id}|>": id for id in range(12_005, 12_258)}
    theirs = tiktoken.Encoding("", pat_str=KIMI, mergeable_ranks=ranks, special_tokens=special)
    texts = random_texts(0, rounds(1000), extra=[*list(special)[:5], "a\u4f60", "\u3005\u3007"])
    ours = lexel.load(tmp_path)
    assert ours.encode_batch(texts).tolist() == theirs.encode_batch(texts, allowed_special="all")
    assert (ours.bos_id, ours.eos_id, ours.vocab_size) == (12_002, 12_003, theirs.n_vocab)
    assert ours.decode([12_002, 12_004], skip_special_tokens=True) == "<think>"
    assert runtime_of(ours).settings.chat_templates == {"default": "chat"}
    assert_survives_saving(ours, tmp_path / "saved", texts[:100])
    assert lexel.load(path, pattern="gpt2").vocab_size == len(ranks)
    put(tmp_path, tokenizer_config=config_for(12_002) | {"auto_map": {"AutoTokenizer": "a.B"}})
    with pytest.raises(InputError, match="holds no pattern"):
        lexel.load(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [(config_for(255), "cannot give the id 255"), (config_for(256, "aa"), "a token twice")],
)
def test_a_config_that_contradicts_itself_or_the_ranks_is_refused(config, message, tmp_path):
    write_ranks(tmp_path / "tiktoken.model", BYTES)
    put(tmp_path, tokenizer_config=config)
    with pytest.raises(FormatError, match=f"added_tokens_decoder .*{message}"):
        lexel.load(tmp_path)


def test_mutated_configs_are_refused_or_read(tmp_path):
    write_ranks(tmp_path / "TikToken.Model", BYTES)
    data, rng, worked = json.dumps(config_for(256)).encode(), random.Random(0), 0
    for _ in range(rounds(150)):
        (tmp_path / "tokenizer_config.json").write_bytes(mutated(data, rng, [b"9", b"-", b'"']))
        try:
            worked += read_definition(tmp_path).vocab_size >= 512
        except LexelError as error:
            assert "\n" not in str(error)
    assert worked > 10
