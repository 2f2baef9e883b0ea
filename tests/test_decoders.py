"""Decoders that look at a token's place or neighbours, in every call that decodes."""

import random

import numpy as np
import pytest
import tokenizers
from tokenizers import decoders

import lexel
from tests.material import hub_folder
from tests.random_tokenizers import save

TOKENS = ["<pad>", "a", "b", "##c", "d</w>", "|", ",", "n't", "\u2581e", "<0xC3>", "<0xA9>", "\n"]
CHAINS = {
    "none": None,
    "WordPiece": decoders.WordPiece(),
    "WordPiece without clean-up": decoders.WordPiece(cleanup=False),
    "BPEDecoder": decoders.BPEDecoder(),
    "CTC": decoders.CTC(),
    "Strip": decoders.Strip("#", 1, 0),
    "a regex after joining": decoders.Sequence(
        [
            decoders.Replace(tokenizers.Regex("\u2581"), " "),
            decoders.Fuse(),
            decoders.Replace(tokenizers.Regex("(?<!\n)^ "), ""),
        ]
    ),
}


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("skip", [False, True])
def test_whole_and_streamed_and_saved(name, skip, tmp_path):
    vocab = {token: id for id, token in enumerate(TOKENS)}
    theirs = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocab, "a"))
    theirs.add_special_tokens(["<pad>"])
    theirs.decoder = CHAINS[name]
    lexel.load(save(theirs, tmp_path)).save_pretrained(tmp_path / "saved")
    tok, rng = lexel.load(tmp_path / "saved"), random.Random(name)
    again = tokenizers.Tokenizer.from_file(str(tmp_path / "saved/tokenizer.json"))
    for _ in range(100):
        ids = [*rng.choices(range(len(TOKENS)), k=rng.randint(0, 20)), 1]
        wanted = theirs.decode(ids, skip_special_tokens=skip)
        assert again.decode(ids, skip_special_tokens=skip) == wanted
        assert tok.decode(ids, skip_special_tokens=skip) == wanted
        assert tok.decode(np.array(ids), skip_special_tokens=skip) == wanted
        stream = tok.decode_stream(skip_special_tokens=skip)
        assert "".join(map(stream.step, ids)) + stream.finish() == wanted
    assert tok.decode([]) == ""


def test_bert():
    tok = lexel.load(hub_folder("google-bert/bert-base-uncased"))
    ids = tok.encode("Héllo, unaffable world")
    assert tok.decode(ids) == "[CLS] hello, unaffable world [SEP]"
    assert tok.decode(ids[4:], skip_special_tokens=True) == "##ffable world"
    assert list(map(tok.id_to_token, ids[:5])) == [b"[CLS]", b" hello", b",", b" una", b"ffa"]
    assert tok.token_to_id(" hello") == ids[1]
    with pytest.raises(lexel.LexelError, match="id -100"):
        tok.decode([*ids, -100])
