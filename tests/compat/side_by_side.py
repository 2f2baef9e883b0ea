"""Lexel's `AutoTokenizer` beside transformers' own."""

import copy
from collections.abc import Mapping
from functools import cache

import transformers

from lexel.compat import AutoTokenizer
from lexel.compat.transformers import from_pretrained
from tests.material import SMOLLM2, SMOLLM3, hub_folder
from tests.rounds import heavy

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
PYTHIA = "EleutherAI/pythia-70m"
MODERNBERT = "answerdotai/ModernBERT-base"
BERT = "google-bert/bert-base-uncased"
XLM_R = "FacebookAI/xlm-roberta-base"
T5 = "google-t5/t5-small"
MODELS = [
    SMOLLM3,
    SMOLLM2,
    GPT2,
    ROBERTA,
    heavy(PYTHIA),
    MODERNBERT,
    "openai/whisper-tiny",
    BERT,
    heavy(XLM_R),
    T5,
]


@cache
def _loaded(model):
    folder = hub_folder(model)
    # These two classes replace what the file says of digits and of offsets; the file counts.
    if model in (SMOLLM2, PYTHIA):
        options = {"pad_token": "<|padding|>"} if model == PYTHIA else {}
        theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder, **options)
    else:
        theirs = transformers.AutoTokenizer.from_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder), theirs


def both(model, **attributes):
    """Copies that share transformers' vocabulary, so they must not be given new tokens."""
    ours, theirs = map(copy.copy, _loaded(model))
    theirs._special_tokens_map = dict(theirs._special_tokens_map)
    for name, value in attributes.items():
        setattr(ours, name, value)
        setattr(theirs, name, value)
    return ours, theirs


@cache
def _on_lexel(model):
    loaders = (from_pretrained, transformers.AutoTokenizer.from_pretrained)
    return [load(hub_folder(model)) for load in loaders]


def on_lexel(model):
    """transformers' class on Lexel and on its own back end. They too must not get new tokens."""
    return tuple(map(copy.copy, _on_lexel(model)))


def comparable(value):
    """With the order of keys and the types of arrays, which `==` would not look at."""
    if isinstance(value, Mapping):
        return [(name, comparable(column)) for name, column in value.items()]
    if hasattr(value, "dtype"):
        rows = [row.tolist() for row in value] if value.dtype == object else value.tolist()
        return type(value), str(value.dtype), tuple(value.shape), rows
    return value


def assert_same(tokenizers, call, note=""):
    """Both give a result, and the same."""
    ours, theirs = tokenizers
    expected = call(theirs)
    assert comparable(call(ours)) == comparable(expected), note


def assert_both_refuse(tokenizers, call, note=""):
    assert not same_or_both_refuse(tokenizers, call, note), f"neither refuses {note}"


def same_or_both_refuse(tokenizers, call, note=""):
    """Whether there was a result. The caller must check that, or its test could not fail."""
    ours, theirs = tokenizers
    try:
        expected = call(theirs)
    except BaseException as error:  # the reference's panics are no `Exception`
        if isinstance(error, KeyboardInterrupt):
            raise
        try:
            call(ours)
        except (ValueError, TypeError):
            return False
        raise AssertionError(f"only transformers refuses {note}: {error!r}") from None
    assert comparable(call(ours)) == comparable(expected), note
    return True
