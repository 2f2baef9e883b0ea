"""GGUF files beside llama.cpp's own tokenizer. `make test-gguf` builds that and runs these."""

import random
import re
import unicodedata
from contextlib import closing
from functools import cache
from itertools import pairwise

import pytest

import lexel
from lexel.formats.gguf.families import FAMILIES
from lexel.formats.gguf.own_keys import tokenizer_metadata
from lexel.models.spelling import spell
from lexel.tokenizer import runtime_of
from tests.formats.gguf.gguf_files import ggml_keys, tiny_keys, trained_sentencepiece, write_gguf
from tests.rounds import rounds

llama_cpp = pytest.importorskip("llama_cpp")

BYTE_LEVEL = [name for name, family in FAMILIES.items() if family.decoding.byte_level]
FRAGMENTS = [
    *("the", "Cat", "HTTP", "camelCase", "naïve", "Лиса", "狐狸", "かな", "한글", "عدّ", "लोमड़ी"),
    *("'s", "'LL", "'", "0", "7", "42", "20481", "٣", "²"),
    *(".", ",", "?!", "-", "_", "/", "(", "=", "+", "$", "<", "|", "…", "。", "！", "€", "🦊"),
    *(" ", " ", " ", "  ", "\t", "\n", "\n\n", "\r\n", "\xa0", "\u3000"),
]
# Where llama.cpp does not split as the family's tokenizer.json does, which Lexel follows.
DEPARTURES = {
    # It leaves out the step that parts 0-9 from the rest, and bytes spelled "²" or "¼" too.
    "falcon": lambda text: re.search("[Ġ£][0-9]|[0-9]Ù|[²³¹¼½¾]", spell(text.encode())),
    # It hides an ideographic space from the range of CJK characters that holds it.
    "deepseek-coder": lambda text: "\u3000" in text,
    # That too, and it keeps digits together.
    "deepseek-llm": lambda text: re.search(r"\u3000|[\d²]{2}", text),
}


@cache
def texts():
    """In NFC, which llama.cpp leaves out for the families whose `tokenizer.json` has it."""
    rng = random.Random(0)
    made = ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 12))) for _ in range(rounds(1500)))
    return [unicodedata.normalize("NFC", text) for text in made]


@cache
def revealing_keys():
    """A vocabulary in which any two neighbouring bytes can merge, so that cuts show in the ids."""
    pairs = sorted({pair for text in texts() for pair in pairwise(spell(text.encode()))})
    random.Random(0).shuffle(pairs)
    tokens = [*spell(bytes(range(256))), *map("".join, pairs)]
    return ggml_keys(
        model="gpt2",
        tokens=[*tokens, "<s>", "</s>", "<mask>", "[MASK]"],
        token_type=[1] * len(tokens) + [3] * 4,
        merges=list(map(" ".join, pairs)),
        bos_token_id=len(tokens),
        eos_token_id=len(tokens) + 1,
    )


def llama_cpp_ids(path, texts, add_special_tokens=False):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp._internals.LlamaModel(path_model=str(path), params=options, verbose=False)
    with closing(model):
        return [model.tokenize(t.encode(), add_special_tokens, special=True) for t in texts]


@pytest.fixture
def file_of(tmp_path):
    return lambda name: write_gguf(tmp_path / name, revealing_keys() | ggml_keys(pre=name))


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_each_family_splits_as_in_llama_cpp(name, file_of):
    path = file_of(name)
    ours = lexel.load(path).encode_batch(texts(), add_special_tokens=False).tolist()
    results = zip(texts(), ours, llama_cpp_ids(path, texts()), strict=True)
    differing = [text for text, found, wanted in results if found != wanted]
    departs = DEPARTURES.get(name, lambda text: False)
    assert [text for text in differing if not departs(text)] == []
    assert bool(differing) == (name in DEPARTURES)
    assert sum(not departs(text) for text in texts()) > len(texts()) / 2


def test_the_texts_tell_all_the_ways_of_splitting_apart(file_of):
    names = {FAMILIES[name].pre_tokenizers: name for name in BYTE_LEVEL}.values()
    assert len({repr(llama_cpp_ids(file_of(name), texts())) for name in names}) == len(names)


def test_a_written_file_gives_the_same_ids_or_is_refused(tmp_path):
    def rewritten(keys, **options):
        tokenizer = lexel.load(write_gguf(tmp_path / "model.gguf", keys), **options)
        written = tokenizer_metadata(runtime_of(tokenizer).definition)
        return tokenizer, write_gguf(tmp_path / "written.gguf", written)

    samples = ["abc ab 12<think> the  aaaa é\n", " x<|im_end|>"]
    for keys in (tiny_keys(pre="smaug-bpe"), tiny_keys(pre="qwen2"), trained_sentencepiece()[1]):
        tokenizer, path = rewritten(keys)
        assert llama_cpp_ids(path, samples, True) == tokenizer.encode_batch(samples).tolist()
    with pytest.raises(ValueError, match="Failed to load"):
        llama_cpp_ids(rewritten(tiny_keys(pre=None), pattern=r"\w+")[1], samples)
