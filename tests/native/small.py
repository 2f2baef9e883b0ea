"""Small vocabularies, built by hand or at random."""

import pytest

import lexel
from lexel import _kernel
from lexel.definition import (
    ByteLevel,
    Decoding,
    Definition,
    Digits,
    Metaspace,
    Prepend,
    Replace,
    Rules,
    Split,
)
from lexel.models.bpe import Bpe
from lexel.models.spelling import SPACE_MARK, byte_token, spell
from lexel.pipeline import patterns
from lexel.tokenizer import from_definition, runtime_of

BYTES = [spell(bytes([byte])) for byte in range(256)]
_NAMED = ["LLAMA3", "CL100K", "QWEN2", "QWEN35", "O200K", "TEKKEN", "INTEGERS"]
PRE_TOKENIZERS = {name: (Split(getattr(patterns, name)), ByteLevel()) for name in _NAMED} | {
    "GPT2": (ByteLevel(use_regex=True),),
    "DIGITS": (Digits(individual=True), ByteLevel(use_regex=True)),
}
_MARK = Replace(" ", SPACE_MARK)
SENTENCEPIECE = [
    {"normalizers": (Prepend(SPACE_MARK), _MARK)},
    {"normalizers": (_MARK,)},
    {"pre_tokenizers": (Metaspace(prepend="first", split=False),)},
    {"pre_tokenizers": (Metaspace(prepend="always", split=True),)},
]

every_instruction_set = pytest.mark.parametrize("isa", _kernel.INSTRUCTION_SETS)


def on(isa, tok):
    """The same tokenizer on another instruction set, with an empty cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEXEL_ISA", isa)
        other = lexel.Tokenizer(runtime_of(tok).compiled)
    assert runtime_of(other).kernel.instruction_set == isa
    return other


def compiled(definition):
    return from_definition(definition)


def model_of(alphabet, merges=(), whole=(), **options):
    """`merges` are pairs of spellings; `whole` tokens are made by none."""
    tokens = list(dict.fromkeys([*alphabet, *(left + right for left, right in merges), *whole]))
    ids = {token: id for id, token in enumerate(tokens)}
    pairs = dict.fromkeys((ids[left], ids[right]) for left, right in merges)
    return Bpe(tuple(tokens), tuple(pairs), **options)


def byte_level(merges=(), *, pre_tokenizers=PRE_TOKENIZERS["LLAMA3"], whole=(), **rules):
    model = model_of(BYTES, merges, whole, ignore_merges=bool(whole))
    return Definition(model, Rules(pre_tokenizers=pre_tokenizers, **rules))


def sentencepiece(characters, merges, **rules):
    alphabet = [*map(byte_token, range(256)), SPACE_MARK, *characters]
    decoding = Decoding(byte_level=False, space_mark=SPACE_MARK, byte_tokens=True)
    return Definition(
        model_of(alphabet, merges, byte_fallback=True), Rules(decoding=decoding, **rules)
    )


def random_merges(rng, letters, count, longest=40):
    """Merges in any order, some of which spell the same token."""
    made, merges = list(letters), []
    for _ in range(count):
        left, right = rng.choice(made), rng.choice(made[: rng.choice([len(letters), len(made)])])
        if len(left + right) <= longest:
            merges.append((left, right))
            made.append(left + right)
    if rng.random() < 0.5:
        rng.shuffle(merges)
    return merges


def merges_in(rng, text, count):
    """Merges of neighbours in `text`, which is spelled already."""
    parts, merges = list(text), []
    for _ in range(min(count, len(parts) - 1)):
        at = rng.randrange(len(parts) - 1)
        merges.append((parts[at], parts[at + 1]))
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return merges
