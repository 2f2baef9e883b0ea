import pickle

import numpy as np
import pytest

import lexel
from lexel import LexelError
from lexel.corpus import open_shards, shard
from lexel.corpus.load.bin_packing import rows_of
from tests.corpus.samples import prose
from tests.material import shared


def pieces_of(packed):
    """The ids and labels of each document, less the padding."""
    for row in packed:
        starts = np.flatnonzero(row["position_ids"] == 0)[1:]
        columns = (np.split(row[name], starts) for name in ("input_ids", "labels", "position_ids"))
        for ids, labels, positions in zip(*columns, strict=True):
            assert positions.tolist() == list(range(len(ids)))
            if ids.any():
                yield ids.tolist(), labels.tolist()
            else:
                assert (labels == -100).all()


def test_rows_never_overflow_or_stay_empty():
    rng = np.random.default_rng(0)
    for _ in range(20):
        length = int(rng.integers(1, 300))
        sizes = rng.integers(1, rng.integers(1, length + 1) + 1, rng.integers(1, 100))
        loads = np.bincount(rows_of(sizes, length), sizes)
        assert loads.min() > 0 and loads.max() <= length
    # Taking the longest that fits, again and again, needs three rows for these.
    assert rows_of(np.array([5, 4, 4, 3, 2, 2]), 10).max() == 1


@pytest.mark.parametrize("count", [400, 30_000])
def test_rows_of_three_or_four_are_full_too(count):
    sizes = np.random.default_rng(0).gamma(2, 150, count).astype(int).clip(0, 1000) + 400
    loads = np.bincount(rows_of(sizes, 2048), sizes)
    assert loads.max() <= 2048 and loads.mean() > 0.97 * 2048


def test_conversations_stay_whole_or_end_with_an_answer(tmp_path, caplog):
    def talk(*texts):
        return {
            "messages": [
                {"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)
            ]
        }

    tok, long = lexel.load(), "word " * 200
    records = [talk(text, "Yes.") for text in prose(50, 9)]
    records += [talk("Q", "A", "R", long), talk("Q", long), talk("Only a question")]
    shard(records, tmp_path, tok, chat=True, shard_tokens=500)
    shards = open_shards(tmp_path)
    packed = pickle.loads(pickle.dumps(shards.packed(128)))
    chat = lexel.chat.Chat(tok)
    expected = [(one.ids, one.labels) for one in (chat.encode(r["messages"]) for r in records[:50])]
    first = chat.encode(talk("Q", "A")["messages"])
    end = np.flatnonzero(first.assistant_mask)[-1] + 1
    assert sorted(pieces_of(packed)) == sorted([*expected, (first.ids[:end], first.labels[:end])])
    assert {len(column) for row in packed for column in row.values()} == {128}
    assert (packed.cut, packed.dropped) == (1, 2)
    assert packed.lost_tokens == sum(map(len, shards[50:])) - end
    assert "1 cut and 2 dropped" in caplog.text
    with pytest.raises(LexelError, match="nothing to pack"):
        shards.packed(2)


def test_long_texts_go_on_in_other_rows(tmp_path, small):
    shard(
        [{"text": "abcdefgh"}, {"text": ""}, {"text": "ij"}], tmp_path, small, bos=False, eos=False
    )
    packed = open_shards(tmp_path).packed(5)
    assert sorted(pieces_of(packed)) == [([*t], [-100, *t[1:]]) for t in (b"abcde", b"fgh", b"ij")]
    assert (len(packed), packed.fill, packed.cut, packed.lost_tokens) == (2, 1, 1, 0)


def test_real_chats_fill_their_rows(tmp_path, smollm3):
    shard(shared("corpus/eval/chat.jsonl.zst"), tmp_path, smollm3, chat=True)
    assert open_shards(tmp_path).packed(2048).fill >= 0.97
