import json
import random

import pytest
import tokenizers

import lexel
from lexel.formats.hf.unigram import rough_float
from tests.material import hub_folder
from tests.random_tokenizers import save
from tests.rounds import heavy


def scores_in(tokenizer):
    """Exactly, since the reference writes each float so that Python reads it back."""
    return [score for _, score in json.loads(tokenizer.to_str())["model"]["vocab"]]


def test_scores_are_read_as_the_reference_reads_them_and_survive_saving(tmp_path):
    rng = random.Random(0)
    texts = [repr(rng.uniform(-20, 0)) for _ in range(2000)] + [
        "-1e-7",
        "3",
        "-0.12345678901234567890123",
    ]
    entries = ",".join(f'["t{n}",{text}]' for n, text in enumerate(texts))
    (tmp_path / "tokenizer.json").write_text(f'{{"model":{{"unk_id":0,"vocab":[{entries}]}}}}')
    wanted = scores_in(tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")))
    assert list(map(rough_float, texts)) == wanted != list(map(float, texts))
    tok = lexel.load(tmp_path)
    tok.save_pretrained(saved := tmp_path / "saved")
    assert scores_in(tokenizers.Tokenizer.from_file(str(saved / "tokenizer.json"))) == wanted
    assert lexel.load(saved).fingerprint == tok.fingerprint


@pytest.mark.parametrize("model", [heavy("FacebookAI/xlm-roberta-base"), "google-t5/t5-small"])
def test_ties_and_long_words(model):
    """In runs and numbers many paths have the same tokens, and rounding chooses among them."""
    folder, rng = hub_folder(model), random.Random(0)
    ours, theirs = (
        lexel.load(folder),
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")),
    )
    texts = [
        " ".join(lead + run * n for n in range(1, 40)) for run in ".-0a!" for lead in ("", "x")
    ]
    texts += [" ".join(str(rng.getrandbits(50)) for _ in range(500))]
    texts += [
        "".join(rng.choices(letters, k=20_000)) for letters in ("ab", "日本語の\U000f0000", ".")
    ]
    for text in texts:
        wanted = theirs.encode(text)
        assert ours.encode_with_offsets(text) == (wanted.ids, wanted.offsets)


@pytest.mark.parametrize(
    "model",
    [
        tokenizers.models.Unigram([("a", -1.0)]),
        tokenizers.models.WordPiece({"a": 0}),
        tokenizers.models.WordLevel({"a": 0}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_missing_unknown_token_is_an_error_only_for_text_that_needs_it(model, tmp_path):
    tok = lexel.load(save(tokenizers.Tokenizer(model), tmp_path))
    assert tok.encode("a") == [0]
    with pytest.raises(lexel.LexelError, match="needs the unknown token"):
        tok.encode("b")
