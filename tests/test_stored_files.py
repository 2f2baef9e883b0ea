"""The second promise, for what was first stored after release f0c3d24: it keeps its meaning.

Never edit a file in tests/stored; add a newer one. Older files are tested beside their readers.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import fsspec
import pytest

import lexel
from lexel.assistant.model_files import GGUF_SUPPRESSED
from lexel.corpus import open_shards, shard
from lexel.decoders import Decoding, WordPieceDecoder
from lexel.definition import BertNormalizer, BertPreTokenizer, Definition, FixedLength, Nmt, Rules
from lexel.formats.gguf.metadata import read_metadata
from lexel.formats.hub_cache import Snapshot
from lexel.models.bpe import Bpe
from lexel.runs.journal import open_journal
from lexel.tokenizer import from_definition, runtime_of
from lexel.train import shrink
from lexel.train.counts import Tally
from lexel.train.recipe import BUDGETS, Morphemes, read_recipe
from tests.corpus.samples import files_at
from tests.material import ROOT

STORED = ROOT / "tests/stored"
SHARDS, TOKENIZER = STORED / "shards-v1-later", STORED / "tokenizer-v1.bin"


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "wordlevel", "bpe"])
def test_a_tokenizer_bin_of_each_kind(kind):
    """A default is not stored, so between them these set each new field of each model and step."""
    tok = lexel.load(STORED / f"tokenizer-v1-kinds/{kind}.bin")
    wanted = json.loads((STORED / "tokenizer-v1-kinds/wanted.json").read_bytes())[kind]
    assert tok.encode(wanted["text"]) == wanted["ids"]
    assert tok.decode(wanted["ids"]) == wanted["decoded"]
    assert from_definition(runtime_of(tok).definition).fingerprint == wanted["fingerprint"]


def test_a_tokenizer_json_with_the_sentencepiece_keys():
    tok = lexel.load(STORED / "hf-sentencepiece")
    definition = runtime_of(tok).definition
    (normalizer,) = definition.rules.normalizers
    assert definition.model.as_sentencepiece
    assert (normalizer.remove_extra_spaces, normalizer.protected) == (True, ("<u>",))
    # As the sentencepiece library encodes it.
    assert tok.encode(" the  \ufb01sh<u> <unk>", plain=True) == [4, 5, 7, 10, 8, 3, 11, 0, 14, 0]


def test_the_marker_of_an_unfinished_save(tmp_path):
    folder = shutil.copytree(STORED / "hf-unfinished", tmp_path / "model")
    shutil.copy(TOKENIZER, folder / "tokenizer.bin")
    with pytest.raises(lexel.LexelError, match="save into this folder was stopped"):
        lexel.load(folder)


def test_a_gguf_file_with_later_steps_and_suppressed_ids():
    rules = Rules(
        normalizers=(BertNormalizer(strip_accents=False), Nmt()),
        pre_tokenizers=(BertPreTokenizer(), FixedLength(2)),
        decoding=Decoding(byte_level=False, steps=(WordPieceDecoder(None, cleanup=False),)),
    )
    tok = lexel.load(path := STORED / "record-1-steps.gguf")
    model = Bpe(("?", "a", "b", "ab"), ((1, 2),), unk_id=0)
    assert runtime_of(tok).definition == Definition(model, rules)
    assert tok.encode("ABb aab!") == [3, 2, 1, 1, 2, 0]
    assert read_metadata(path)[GGUF_SUPPRESSED] == [0, 2]


@pytest.mark.parametrize(
    ("name", "is_holdout", "words"),
    [("held", False, ["blue", "gold"]), ("held/holdout", True, ["red", "green"])],
)
def test_shards_with_a_holdout_and_shapes(name, is_holdout, words):
    shards = open_shards(SHARDS / name, tokenizer=(tok := lexel.load(TOKENIZER)))
    shards.verify()
    settings, (source,) = shards.manifest.settings, shards.manifest.inputs
    assert (settings.holdout, settings.is_holdout) == (0.5, is_holdout)
    assert (source.kind, source.shapes) == ("arrow", ("Alpaca",))
    assert (source.documents, source.tokens) == (2, 62)
    turns = [f"<|user|>{word}<|end|><|assistant|>{word.upper()}<|end|>" for word in words]
    assert tok.decode_batch(shards) == turns


@pytest.mark.parametrize(("kind", "text"), [("quoted", "Hi"), ("unquoted", '"Hi"')])
def test_shards_of_each_kind_of_table(kind, text):
    shards = open_shards(SHARDS / kind)
    assert shards.manifest.inputs[0].kind == kind
    assert [ids.tolist() for ids in shards] == [lexel.load(TOKENIZER).encode(text)]


@pytest.mark.parametrize("name", ["stopped", "remote"])
def test_a_stopped_run_with_spills_resumes(name, tmp_path):
    """`whole.json` is the manifest of an unbroken run, with the checksum of each shard."""
    memory, url, seen = fsspec.filesystem("memory"), "memory://later/a.jsonl", []
    memory.pipe(url, (SHARDS / "a.jsonl").read_bytes())
    out = str(shutil.copytree(SHARDS / name, tmp_path / "out"))
    if name == "remote":
        files, out = files_at(out), f"memory://later/{tmp_path.name}"
        memory.pipe({f"{out}/{file}": data for file, data in files.items()})
    shard(url, out, TOKENIZER, shard_tokens=30, dedup=True, eos=False, progress=seen.append)
    assert 0 < seen[0].documents < seen[-1].documents
    assert files_at(out)["manifest.json"] == (SHARDS / "whole.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "joint", "morphemes", "weights"),
    [
        ("lexel-52k", False, Morphemes(5, 8000, 80_000), [3, 0.05, 0.008, 0.8, 8, 0.8, 0.8]),
        ("lexel-52k-v2", True, Morphemes(18, None, 80_000), [3, 0.3, 0.03, 1, 3, 0.4, 1.2, 1]),
    ],
)
def test_a_training_recipe(name, joint, morphemes, weights):
    recipe = read_recipe(STORED / f"{name}.toml")
    assert (recipe.joint, recipe.morphemes, recipe.budgets) == (joint, morphemes, BUDGETS)
    assert [corpus.weight for corpus in recipe.corpora] == weights
    assert (recipe.corpora[-1].domain, recipe.corpora[-1].source_field) == ("finance", "source")


def test_a_cached_stage_of_training(tmp_path):
    """Once the cache's version is raised, this stage is rightly made again: store a new one."""
    shutil.copytree(STORED / "train-stage-v3", tmp_path / "stages/counts")
    with open_journal(tmp_path, "", print) as journal:
        tally = journal.cached("counts", "inputs", lambda: pytest.fail("made again"), Tally)
    (counts,) = tally.by_source
    assert (counts.pieces(), counts.counts.tolist()) == ([b"a", b" cat"], [3, 1])
    assert tally.sample == [(7, b"book", b"a cat")]


def test_an_id_map(tmp_path):
    """Only users' programs read it, so the promise is to go on writing it so."""
    base = from_definition(Definition(Bpe(("a", "b", "ba", "ab"), ((1, 0), (0, 1))), Rules()))
    shrink(base, [{"text": "ab"}], tmp_path, keep=3, threads=1)
    stored = json.loads((STORED / "id_map.json").read_bytes())
    assert json.loads((tmp_path / "id_map.json").read_bytes()) == stored == {"0": 0, "1": 1, "3": 2}


def test_a_listing_in_the_hubs_cache():
    listing = Snapshot(STORED / "hub-cache", "0" * 40).listing()
    assert listing == ["tokenizer.json", "onnx/model.onnx"]


def test_the_conversations_of_migration_0002(tmp_path):
    with closing(sqlite3.connect(tmp_path / "conversations.sqlite3")) as database:
        database.executescript((STORED / "conversations-0002.sql").read_text(encoding="utf-8"))
    program = """if True:
        import json, pathlib, sys, lexel.web.server as server
        server.set_up(pathlib.Path(sys.argv[1]))
        from lexel.web.models import Exchange
        fields = "conversation__title", "answer", "seen_from", "saw_only_end", "suggestions"
        print(json.dumps([*Exchange.objects.values_list(*fields)]))
    """
    assert json.loads(subprocess.check_output([sys.executable, "-c", program, tmp_path])) == [
        ["Name a colour.", "Teal, a blue green.", 0, False, []],
        ["Name a colour.", "Gold", 1, True, ["Why?"]],
    ]
