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
from lexel.models.spelling import byte_token, spell
from lexel.tokenizer import runtime_of
from tests.formats.gguf.gguf_files import (
    BERT,
    CASED_BERT,
    T5,
    XLM_R,
    converted_encoder,
    ggml_keys,
    tiny_keys,
    trained_sentencepiece,
    write_gguf,
)
from tests.rounds import rounds

llama_cpp = pytest.importorskip("llama_cpp")

FRAGMENTS = [
    *("the", "Cat", "HTTP", "camelCase", "naïve", "Лиса", "狐狸", "かな", "한글", "عدّ", "लोमड़ी"),
    *("'s", "'LL", "'", "0", "7", "42", "20481", "٣", "²"),
    *(".", ",", "?!", "-", "_", "/", "(", "=", "+", "$", "<", "|", "…", "。", "！", "€", "🦊"),
    *(" ", " ", " ", "  ", "\t", "\n", "\n\n", "\r\n", "\xa0", "\u3000"),
    *("  " * 5, "\u200c", "[", "ㄅ", "ไทย", "IMGIMGABZ", "<sentinel:12>"),
]
WHOLE = "zzz"  # a token that no merge makes
_CAPITAL_IN_WORD = r"(?:[^\W\dA-Z_]|[\u0651\u0940])[A-ZЛ]"
# The texts that llama.cpp may not split as the family's tokenizer.json does, which Lexel follows.
_DEPARTURES = {
    # It hides an ideographic space from the range of CJK characters that holds it.
    "deepseek-coder": "\u3000",
    # That too, and it keeps digits together.
    "deepseek-llm": r"\u3000|[\d²]{2}",
    # It knows the case of ASCII letters alone.
    "gpt-4o llama4 granite-embed-multi-97m inkling2 kanana2 talkie minimax-m2 "
    "tekken pixtral tekken-num3 nemotron-3.5-embed": r"(?:[^\W\d_]|[\u0651\u0940])Л|Лиса[A-Z]",
    # It knows no case at all. For Kimi it also takes marks for punctuation.
    "flint youtu": _CAPITAL_IN_WORD,
    "kimi-k2": _CAPITAL_IN_WORD + "|[\u0651\u0940]",
    # It makes no cut before a number, takes "²" for a digit, and groups digits before a letter too.
    "tiny_aya cohere2moe": _CAPITAL_IN_WORD + r"|²|\s\s\d|\d{4}[^\W\d]",
    # The first two of those; and it keeps different scripts together, and half of Thai apart.
    "afmoe": r"²|(?:\s\s|\u200c)\d|ไทย|[글狸な][狐か한]",
    "superbpe": r"\d٣|٣\d",  # its digits are 0-9
    "laguna": "\r",  # it parts "\r" from "\n"
    "exaone": "[²…！\xa0\u3000]",  # it leaves out NFKC
    # It does not part words from punctuation, nor merge across a character that it drops.
    "whitespace": r"[\w\u200c\u0651\u0940][^\w\s]|[^\w\s][\w\u200c]|²|\S🦊\S",
    # With the accents it drops vowel signs, and all of a Hangul syllable but its first letter.
    BERT: "한글|लोमड़ी",
    # The reference replaces a whole grapheme whose first character is in the table.
    f"{T5} {XLM_R}": "[²…！\xa0\u3000]\u200c",
}
DEPARTURES = {n: re.compile(rx).search for names, rx in _DEPARTURES.items() for n in names.split()}
# It leaves out the step that parts 0-9 from the rest, and bytes spelled "²" or "¼" too.
DEPARTURES["falcon"] = lambda text: re.search("[Ġ£][0-9]|[0-9]Ù|[²³¹¼½¾]", spell(text.encode()))
# Where it differs on whether a piece that is a token stays whole, and on the default BOS and EOS.
OTHER_WHOLE_WORDS = {"smaug-bpe", "chatglm-bpe", "gpt-4o", "llama4", "kimi-k2", "minicpm5"}
OTHER_ENDS = {"roberta-bpe", "jina-v2-code", "modern-bert", "mmbert", "minicpm5", "laguna"}


@cache
def texts():
    """In NFC, which llama.cpp leaves out for the families whose `tokenizer.json` has it."""
    rng = random.Random(0)
    made = ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 12))) for _ in range(rounds(800)))
    return [unicodedata.normalize("NFC", text) for text in made]


@cache
def revealing_keys(byte_level, space_mark):
    """A vocabulary in which any two neighbours can merge, so that cuts show in the ids."""
    if byte_level:
        alphabet, spelled = spell(bytes(range(256))), [spell(text.encode()) for text in texts()]
    else:
        spelled = [("▁" + t + t.lower()).replace(" ", space_mark or " ") for t in texts()]
        alphabet = [*sorted({*"".join(spelled), *WHOLE} - {"🦊"}), *map(byte_token, range(256))]
        alphabet = alphabet if space_mark else alphabet[:-256]
    pairs = {pair for text in spelled for pair in pairwise(text) if not {*pair} & {*" \n🦊"}}
    pairs = sorted(pairs)
    random.Random(0).shuffle(pairs)
    # Where two fragments meet is merged first, or their own merges would hide a missing cut.
    inner = {pair for f in FRAGMENTS for pair in pairwise(spell(f.encode()) if byte_level else f)}
    pairs.sort(key=inner.__contains__)
    tokens = [*alphabet, *map("".join, pairs), WHOLE]
    # Gemma's vocabulary, which mmBERT shares, has added tokens for newlines.
    kinds = [4 if space_mark and token == "\n" else 1 for token in tokens]
    return ggml_keys(
        model="gpt2",
        tokens=[*tokens, "<s>", "</s>", "<unk>", "<mask>", "[MASK]"],
        token_type=kinds + [3] * 5,
        merges=list(map(" ".join, pairs)),
        bos_token_id=len(tokens),
        eos_token_id=len(tokens) + 1,
        unknown_token_id=len(tokens) + 2,
    )


def llama_cpp_ids(path, texts, add_special_tokens=False):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp._internals.LlamaModel(path_model=str(path), params=options, verbose=False)
    with closing(model):
        return [model.tokenize(t.encode(), add_special_tokens, special=True) for t in texts]


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    @cache
    def write(name, **values):
        decoding = FAMILIES[name].decoding
        keys = revealing_keys(decoding.byte_level, decoding.space_mark)
        keys = keys | ggml_keys(model="whitespace" if name == "whitespace" else "gpt2", pre=name)
        return write_gguf(tmp_path_factory.mktemp("gguf") / name, keys | ggml_keys(**values))

    return write


@cache
def llama_cpp_ids_of_texts(path):
    return llama_cpp_ids(path, texts())


def assert_departs_only_as_listed(name, tokenizer, path):
    ours = tokenizer.encode_batch(texts(), add_special_tokens=False).tolist()
    results = zip(texts(), ours, llama_cpp_ids_of_texts(path), strict=True)
    differing = sorted((text for text, found, wanted in results if found != wanted), key=len)
    departs = DEPARTURES.get(name, lambda text: False)
    assert [text for text in differing if not departs(text)] == []
    assert bool(differing) == (name in DEPARTURES)
    assert sum(not departs(text) for text in texts()) > len(texts()) / 6


def agrees(tokenizer, path, texts, add_special_tokens=False):
    ours = tokenizer.encode_batch(texts, add_special_tokens=add_special_tokens).tolist()
    return ours == llama_cpp_ids(path, texts, add_special_tokens)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_runs_as_in_llama_cpp(name, file_of):
    path = file_of(name)
    tokenizer = lexel.load(path)
    assert runtime_of(tokenizer).describe()["path"] == "native"
    assert_departs_only_as_listed(name, tokenizer, path)
    assert agrees(tokenizer, path, [WHOLE]) != (name in OTHER_WHOLE_WORDS)
    assert agrees(tokenizer, path, [""], True) != (name in OTHER_ENDS)


def test_the_texts_tell_all_the_ways_of_splitting_apart(file_of):
    names = {family.pre_tokenizers: name for name, family in FAMILIES.items()}.values()
    assert len({repr(llama_cpp_ids_of_texts(file_of(name))) for name in names}) == len(names)


def test_a_space_goes_before_the_first_text_alone(file_of):
    path = file_of("domyn-small", **{"metaspace.prepend_scheme": "first"})
    samples = [f"{one}</s>{other}" for one, other in pairwise(texts()) if one[0] != "\n"]
    assert agrees(lexel.load(path), path, samples)


@pytest.mark.parametrize("model", [BERT, CASED_BERT, T5, XLM_R])
def test_an_encoder_runs_as_in_llama_cpp(model, tmp_path):
    path = write_gguf(tmp_path / "model.gguf", converted_encoder(model))
    tokenizer = lexel.load(path)
    assert_departs_only_as_listed(model, tokenizer, path)
    assert agrees(tokenizer, path, ["", "a"], True)


def test_a_written_file_gives_the_same_ids_or_is_refused(tmp_path):
    def rewritten(keys, **options):
        tokenizer = lexel.load(write_gguf(tmp_path / "model.gguf", keys), **options)
        written = tokenizer_metadata(runtime_of(tokenizer).definition)
        return tokenizer, write_gguf(tmp_path / "written.gguf", written)

    samples = ["abc ab 12<think> the  aaaa é\n", " x<|im_end|>"]
    names = ("smaug-bpe", "qwen2", "talkie", "hunyuan", "joyai-llm", "minerva-7b")
    for keys in (*(tiny_keys(pre=name) for name in names), trained_sentencepiece()[1]):
        tokenizer, path = rewritten(keys)
        assert llama_cpp_ids(path, samples, True) == tokenizer.encode_batch(samples).tolist()
    with pytest.raises(ValueError, match="Failed to load"):
        llama_cpp_ids(rewritten(tiny_keys(pre=None), pattern=r"\w+")[1], samples)
