import pickle

import numpy as np
import pyarrow as pa
import pytest

import lexel
from lexel.definition import Split
from tests.native.small import PRE_TOKENIZERS, byte_level, compiled
from tests.random_text import random_texts

TEXTS = ["Hello, world!", "", "a"]
ROWS = [[9906, 11, 1917, 0], [], [64]]


def test_rows(smollm3):
    batch = smollm3.encode_batch(text for text in TEXTS)
    assert (len(batch), batch.tolist()) == (3, ROWS)
    assert (batch.ids.tolist(), batch.row_offsets.tolist()) == ([*ROWS[0], 64], [0, 4, 4, 5])
    assert (batch[0].tolist(), batch[-1].tolist(), batch[np.int64(1)].tolist()) == (
        ROWS[0],
        [64],
        [],
    )
    assert smollm3.decode_batch(batch) == TEXTS
    with pytest.raises(IndexError):
        batch[3]
    copy = pickle.loads(pickle.dumps(batch))
    assert np.array_equal(copy.padded(), batch.padded())


def test_no_rows(smollm3):
    batch = smollm3.encode_batch([])
    assert (batch.tolist(), batch.ids.size, batch.row_offsets.tolist()) == ([], 0, [0])
    assert batch.padded()[0].shape == (0, 0)


def test_any_number_of_threads(smollm3):
    texts = random_texts(0, 500) * 40 + ["🦊" * 200_000]  # more ids than the first guess
    wanted = [smollm3.encode(text) for text in texts]
    for threads in (1, 2, 7, 10**6):
        assert smollm3.encode_batch(texts, threads=threads).tolist() == wanted
    assert smollm3.encode_batch(texts, max_tokens=5).tolist() == [row[:5] for row in wanted]


@pytest.mark.parametrize(
    "kind", ["string", "large_string", "binary", "large_binary", "string_view"]
)
@pytest.mark.parametrize(
    "pre_tokenizers", [PRE_TOKENIZERS["GPT2"], (Split("x"), *PRE_TOKENIZERS["GPT2"])]
)
def test_arrow(kind, pre_tokenizers):
    tok, texts = compiled(byte_level(pre_tokenizers=pre_tokenizers)), ["skipped", "é", "", "bc"]
    array, wanted = pa.array(texts, kind)[1:], [list(text.encode()) for text in texts[1:]]
    assert tok.encode_batch(array).tolist() == wanted
    assert tok.encode_batch(pa.chunked_array([array, array[:0], array])).tolist() == wanted * 2
    assert tok.encode_batch(pa.array([""], kind)).tolist() == [[]]


def test_bad_rows_are_named(smollm3):
    with pytest.raises(lexel.LexelError, match="text 1 of the batch is null"):
        smollm3.encode_batch(pa.array(["a", None]))
    for texts in (["a", None], ["a", 5]):
        with pytest.raises(TypeError, match="text 1 of the batch"):
            smollm3.encode_batch(texts)
    with pytest.raises(TypeError, match="use encode"):
        smollm3.encode_batch("one text")


def test_padded(smollm3):
    batch, pad = smollm3.encode_batch(TEXTS), smollm3.pad_id
    ids, mask = batch.padded()
    assert ids.dtype == mask.dtype == np.int64
    assert ids.tolist() == [ROWS[0], [pad] * 4, [64, pad, pad, pad]]
    assert mask.tolist() == [[1] * 4, [0] * 4, [1, 0, 0, 0]]
    ids, mask = batch.padded(length=5, side="left", pad_id=-100)
    assert ids.tolist() == [[-100, *ROWS[0]], [-100] * 5, [-100] * 4 + [64]]
    assert mask.tolist() == [[0, 1, 1, 1, 1], [0] * 5, [0, 0, 0, 0, 1]]


def test_padded_on_a_device(smollm3):
    import torch

    batch = smollm3.encode_batch(TEXTS)
    ids, mask = batch.padded(device="cpu")
    assert ids.dtype == mask.dtype == torch.int64
    assert [ids.tolist(), mask.tolist()] == [array.tolist() for array in batch.padded()]
    assert batch.padded(device=torch.device("meta"))[0].device.type == "meta"
    with pytest.raises(lexel.LexelError, match="abacus"):
        batch.padded(device="abacus")


def test_padding_refuses_to_guess_or_to_cut(smollm3):
    with pytest.raises(lexel.LexelError, match="max_tokens"):
        smollm3.encode_batch(TEXTS).padded(length=2)
    with pytest.raises(lexel.LexelError, match="side"):
        smollm3.encode_batch(TEXTS).padded(side="top")
    with pytest.raises(lexel.LexelError, match="pad_id"):
        compiled(byte_level()).encode_batch(TEXTS).padded()


def test_a_dropped_result_lends_its_pages_and_a_kept_one_stays(smollm3):
    kept = []
    for n, count in enumerate([200_000, 900_000, 100_000, 3_000_000, 200_000, 400_000]):
        word = [" the", " of", " and"][n % 3]
        batch = smollm3.encode_batch([word * 1000] * (count // 1000))
        kept.append((batch.ids if n % 2 else batch.ids.copy(), count, smollm3.encode(word)))
        del batch
    for ids, count, [id] in kept:
        assert len(ids) == count and (ids == id).all()
