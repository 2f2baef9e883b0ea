# ruff: noqa: B023 - each lambda is called before its loop goes on
"""transformers' classes on Lexel, beside the same classes on their own back end."""

import copy
import pickle
import random
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import tokenizers
import transformers
from tokenizers import normalizers, pre_tokenizers, processors
from tokenizers.decoders import DecodeStream

from lexel.compat.backend import Backend
from lexel.compat.transformers import from_pretrained, patch, swap_backend
from tests.compat.random_calls import MARKERS, random_call
from tests.compat.side_by_side import BERT, GPT2, ROBERTA, T5, comparable, on_lexel
from tests.material import SMOLLM2, hub_folder
from tests.random_text import random_texts
from tests.rounds import rounds

TEXTS = random_texts(0, 20, extra=MARKERS)
FIELDS = ["ids", "type_ids", "tokens", "offsets", "word_ids", "sequence_ids", "attention_mask"]
FIELDS += ["special_tokens_mask", "n_sequences"]

pytestmark = pytest.mark.filterwarnings("error:Lexel leaves", "ignore:`max_length` is ignored")


def described(encoding):
    return [getattr(encoding, name) for name in FIELDS], len(encoding)


def outcome(call, tokenizer):
    try:
        result = call(tokenizer)
    except BaseException as error:  # the reference's panics are no `Exception`
        return type(error).__name__, str(error)
    rows = list(map(described, result.encodings))
    return comparable(result), result.n_sequences, rows


@cache
def _small():
    built = tokenizers.ByteLevelBPETokenizer()
    built.train_from_iterator(TEXTS, 400, show_progress=False, special_tokens=["<s>", "</s>"])
    return built.to_str()


def small(**options):
    """A pair that a test may edit."""
    original = tokenizers.Tokenizer.from_str(_small())
    options |= {"tokenizer_object": original, "bos_token": "<s>", "pad_token": "</s>"}
    ours, theirs = (transformers.TokenizersBackend(**options) for _ in range(2))
    return swap_backend(ours), theirs


@pytest.mark.parametrize("model", [SMOLLM2, ROBERTA, BERT, T5])
def test_random_calls_give_the_same_results_and_errors(model, monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "0")
    ours, theirs = on_lexel(model)
    assert type(ours) is type(theirs) and type(ours.backend_tokenizer) is Backend
    rng, answered = random.Random(model), 0
    for _ in range(rounds(200)):
        ours.truncation_side = theirs.truncation_side = rng.choice(["left", "right"])
        texts, options = random_call(rng)
        expected = outcome(lambda t: t(*texts, **options), theirs)
        assert outcome(lambda t: t(*texts, **options), ours) == expected, (texts, options)
        answered += len(expected) == 3
    assert answered > 0.6 * rounds(200)


def test_the_original_is_not_asked_to_encode():
    ours, theirs = small()
    ours.backend_tokenizer.original.encode_batch = None
    for options in {}, {"return_offsets_mapping": True}, {"max_length": 4, "stride": 1}:
        assert ours(TEXTS, **options) == theirs(TEXTS, **options)


def test_an_encoding_can_do_all_that_a_real_one_does():
    def use(tokenizer):
        batch = tokenizer(["One twenty", "Hi"], ["three", "and four"], padding=True)
        found = [batch.char_to_token(1, 5, 1), batch.word_to_chars(0, 1), batch.token_to_word(0, 2)]
        restored = pickle.loads(pickle.dumps(batch))
        batch[0].truncate(3)
        return found, *map(described, [*restored.encodings, batch[0], *batch[0].overflowing])

    ours, theirs = on_lexel(BERT)
    assert use(ours) == use(theirs)


def with_template(tokenizer, single):
    specials = [("<s>", 0), ("</s>", 1)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single, "$A </s> $B:1", specials
    )


EDITS = [
    lambda t: t.add_tokens(["e t", tokenizers.AddedToken("th", lstrip=True)]),
    lambda t: t.add_special_tokens({"mask_token": "<mask>"}),
    lambda t: setattr(t, "add_bos_token", True),
    lambda t: setattr(t, "split_special_tokens", not t.split_special_tokens),
    lambda t: with_template(t, "</s> $A <s>"),
    lambda t: with_template(t, "$A </s>"),
    lambda t: setattr(t.backend_tokenizer, "post_processor", processors.ByteLevel()),
    lambda t: setattr(t.backend_tokenizer, "normalizer", normalizers.Lowercase()),
    lambda t: setattr(t.backend_tokenizer.pre_tokenizer, "add_prefix_space", True),
    lambda t: setattr(t.backend_tokenizer.model, "ignore_merges", True),
]


@pytest.mark.parametrize("seed", range(3))
def test_every_edit_takes_effect(seed):
    ours, theirs = small()
    for edit in random.Random(seed).sample(EDITS * 2, 2 * len(EDITS)):
        edit(ours), edit(theirs)
        for tokenizer in (ours, copy.deepcopy(ours)):
            assert outcome(lambda t: t(TEXTS), tokenizer) == outcome(lambda t: t(TEXTS), theirs)


def test_a_part_that_was_taken_earlier_can_still_be_edited():
    ours, theirs = small()
    parts = [tokenizer.backend_tokenizer.pre_tokenizer for tokenizer in (ours, theirs)]
    before = ours("a")
    for part in parts:
        part.add_prefix_space = True
    assert before != ours("a") == theirs("a")


class Whole:
    def pre_tokenize(self, text):
        pass


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: setattr(t.backend_tokenizer.model, "dropout", 1.0),
        lambda t: with_template(t, "$A <s>:2"),
        lambda t: setattr(
            t.backend_tokenizer, "pre_tokenizer", pre_tokenizers.PreTokenizer.custom(Whole())
        ),
    ],
)
def test_what_lexel_cannot_run_is_left_to_the_original_with_one_warning(edit):
    ours, theirs = small()
    edit(ours), edit(theirs)
    with warnings.catch_warnings(record=True, action="always") as seen:
        for _ in range(2):
            options = {"return_token_type_ids": True}
            assert ours(TEXTS, **options) == theirs(TEXTS, **options)
        assert len(seen) == 1
        assert type(swap_backend(swap_backend(theirs)).backend_tokenizer) is tokenizers.Tokenizer
        assert len(seen) == 2


def test_threads_keep_their_own_options():
    ours, theirs = small()
    limits = [None, 3] * 200
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda limit: ours(TEXTS, max_length=limit).data, limits))
    assert found == [theirs(TEXTS, max_length=limit).data for limit in limits[:2]] * 200


def test_the_saved_files_are_the_same(tmp_path):
    for name, tokenizer in zip("ab", small(), strict=True):
        tokenizer(TEXTS, padding=True, truncation=True, max_length=5)
        tokenizer.save_pretrained(tmp_path / name)
    a, b = ({p.name: p.read_bytes() for p in (tmp_path / name).iterdir()} for name in "ab")
    assert a == b


def test_a_pickle_runs_on_lexel_in_a_new_process():
    ours, theirs = small()
    code = """if 1:
        import pickle, sys
        from tokenizers.decoders import DecodeStream
        tokenizer = pickle.load(sys.stdin.buffer)
        batch = tokenizer("Hi")
        text = DecodeStream().step(tokenizer.backend_tokenizer, batch.input_ids)
        print(batch.input_ids, text, type(batch.encodings).__name__)"""
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(ours), capture_output=True
    )
    assert run.stdout.decode() == f"{theirs.encode('Hi')} Hi LateEncodings\n", run.stderr
    assert DecodeStream().step(theirs.backend_tokenizer, theirs.encode("Hi")) == "Hi"


def test_patch_reaches_code_that_has_imported_transformers_already(monkeypatch):
    kind = transformers.TokenizersBackend
    monkeypatch.setattr(kind, "__init__", kind.__init__)  # to put it back afterwards
    patch()
    once = kind.__init__
    patch()
    assert kind.__init__ is once
    for load in (transformers.AutoTokenizer.from_pretrained, from_pretrained):
        tokenizer = load(hub_folder(GPT2), add_prefix_space=True)
        assert type(tokenizer.backend_tokenizer.original) is tokenizers.Tokenizer
        assert tokenizer.encode("Hello world") == [18435, 995]
