import itertools
import json
import os
import shutil
from contextlib import suppress

import pytest
import tokenizers

import lexel
from lexel import LexelError
from lexel.errors import FormatError
from lexel.tokenizer import runtime_of
from lexel.train import shrink
from lexel.train.shrinking import required_ids
from tests.formats.saving import is_killed
from tests.native.small import byte_level, compiled
from tests.random_text import random_texts
from tests.random_tokenizers import random_tokenizer, save
from tests.rounds import rounds
from tests.train.corpora import documents, jsonl, prose, saved_files


def check_shrunk(base, folder, texts, keep):
    corpus = jsonl(folder / "a.jsonl", [{"text": text} for text in texts])
    tok = shrink(base, corpus, folder / "out", keep=keep)
    new = {int(k): v for k, v in json.loads((folder / "out/id_map.json").read_bytes()).items()}
    assert tok.vocab_size == keep and [new[old] for old in sorted(new)] == list(range(keep))
    assert tok.vocabulary() == [base.id_to_token(old) for old in sorted(new)]
    assert tok.markers == {text: new[old] for text, old in base.markers.items()}
    assert tok.stop_ids == tuple(new[old] for old in base.stop_ids)
    theirs = tokenizers.Tokenizer.from_file(str(folder / "out/tokenizer.json"))
    for text in [*texts[:5], *random_texts(0, 30)]:
        assert theirs.encode(text).ids == tok.encode(text)
        if new.keys() >= set(ids := base.encode(text)):  # then all that made them was kept too
            assert tok.encode(text) == [new[old] for old in ids]
    return tok, new


@pytest.mark.parametrize("seed", range(rounds(4)))
def test_random_vocabularies(tmp_path, seed):
    base = lexel.load(save(random_tokenizer(seed, usual=True), tmp_path))
    least = len(required_ids(runtime_of(base).definition, base.vocab_size))
    check_shrunk(base, tmp_path, random_texts(seed, 5), (least + base.vocab_size) // 2)


def test_phrases_and_domains_survive(tmp_path, trained):
    tok, new = check_shrunk(trained, tmp_path, [one["text"] for one in documents(prose)], 620)
    assert runtime_of(tok).kernel.has_scanner and tok.count(" as well as") == 1
    assert all(tok.domain_of(id) == trained.domain_of(old) for old, id in new.items())
    assert tok.decode_bytes(tok.encode(data := bytes(range(256)) + b" 4711")) == data


@pytest.mark.heavy
def test_smollm3_keeps_the_ids_of_its_corpus_and_opens_in_transformers(tmp_path, smollm3):
    from transformers import AutoTokenizer

    tok, _ = check_shrunk(smollm3, tmp_path, [prose(0)], 2000)
    assert tok.count(prose(0)) == smollm3.count(prose(0))
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (len(theirs), theirs.eos_token_id) == (2000, tok.eos_id)


@pytest.mark.parametrize("keep", [500, 20_000])
def test_a_size_that_cannot_be_is_refused(tmp_path, trained, keep):
    with pytest.raises(LexelError, match=r"must be from 522 .* to 10,844"):
        shrink(trained, "no such file", tmp_path, keep=keep)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_kill_never_leaves_another_vocabularys_map_and_a_rerun_mends_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill does not need it
    base, out = compiled(byte_level([("a", "b"), ("c", "d"), ("e", "f")])), tmp_path / "out"
    corpus = jsonl(tmp_path / "a.jsonl", [{"text": "ef ef cd"}])

    def run(folder, keep=258):
        shrink(base, corpus, folder, keep=keep, threads=1)

    run(start := tmp_path / "start", keep=257)
    run(tmp_path / "whole")
    whole = saved_files(tmp_path / "whole")
    for step in itertools.count():
        if not is_killed(run, shutil.copytree(start, out), step):
            break
        found = [lexel.load(out / "tokenizer.bin")]
        with suppress(FormatError):  # the folder is shut while it changes
            found.append(tok := lexel.load(out))
            assert tok.vocab_size == 257 or (out / "id_map.json").exists()
        if (out / "id_map.json").exists():
            kept = [base.id_to_token(int(id)) for id in json.loads(saved_files(out)["id_map.json"])]
            assert all(tok.vocabulary() == kept for tok in found)
        run(out)
        assert saved_files(out) == whole
        shutil.rmtree(out)
    assert step > 10
