import sys
from importlib import import_module
from types import ModuleType

import pytest

import lexel
from lexel.errors import InputError
from lexel.formats.tiktoken import llama
from lexel.formats.tiktoken.reader import read_ranks
from tests.formats.tiktoken.rank_files import write_ranks
from tests.material import LLAMA_MODELS, wheel_file
from tests.random_text import random_texts
from tests.rounds import rounds


def published(version):
    return wheel_file(LLAMA_MODELS, f"llama_models/{version}/tokenizer.model")


def metas_tokenizer(version, monkeypatch):
    """Meta's own class, imported without the rest of its package."""
    for name in ("tokenizer_utils.py", f"{version}/tokenizer.py"):
        wheel_file(LLAMA_MODELS, f"llama_models/{name}")
    monkeypatch.setitem(sys.modules, "llama_models", package := ModuleType("llama_models"))
    package.__path__ = [str(published(version).parents[1])]
    return import_module(f"llama_models.{version}.tokenizer").Tokenizer(published(version))


@pytest.mark.parametrize("version", ["llama3", "llama4"])
def test_a_published_file_needs_no_pattern(version, monkeypatch):
    ours, theirs = lexel.load(published(version).parent), metas_tokenizer(version, monkeypatch)
    texts = [*random_texts(version, rounds(500)), " ".join(theirs.special_tokens)]
    expected = [theirs.encode(text, bos=True, eos=False, allowed_special="all") for text in texts]
    assert ours.encode_batch(texts).tolist() == expected
    assert (ours.bos_id, ours.eos_id, ours.pad_id) == (theirs.bos_id, theirs.eos_id, theirs.pad_id)
    assert (ours.vocab_size, set(ours.stop_ids)) == (theirs.n_words, set(theirs.stop_tokens))


def test_it_is_known_by_all_its_ranks_in_any_order():
    ranks = read_ranks(published("llama3"))
    assert llama.recognise(dict(reversed(ranks.items())))
    assert not llama.recognise(ranks | {b"!": 1, b'"': 0})


@pytest.mark.parametrize("codec", ["ascii", "utf-8-sig", "utf-16"])
def test_another_rank_file_is_known_by_any_first_line(codec, tmp_path):
    ranks = {b"long" * 1000: 256} | {bytes([byte]): byte for byte in range(256)}
    path = write_ranks(tmp_path / "tokenizer.model", ranks)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(codec))
    assert lexel.load(path, pattern="llama3").encode("ab") == [97, 98]
    with pytest.raises(InputError, match=r"tokenizer\.model: a rank file holds no pattern"):
        lexel.load(tmp_path)
