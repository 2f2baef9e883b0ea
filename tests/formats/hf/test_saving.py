"""A save that is killed, runs out of disk, or meets another one."""

import errno
import itertools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import lexel
from lexel.compat import AutoTokenizer
from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.definition import AddedToken, Settings
from lexel.errors import FormatError, NotFoundError, StorageError
from lexel.formats.hf import tokenizer_json
from lexel.tokenizer import runtime_of
from tests.formats.saving import is_killed
from tests.native.small import byte_level, compiled

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")


def tokenizer(merge, eos, **templates):
    definition = byte_level([merge], added=(AddedToken(257, eos, special=True),))
    return compiled(replace(definition, settings=Settings({"eos": 257}, chat_templates=templates)))


OLD = tokenizer(("a", "b"), "<old>", default="old", tool_use="old tools", rag="old rag")
NEW = tokenizer(("b", "c"), "<new>", default="new", tool_use="new tools")
BARE = tokenizer(("b", "c"), "<new>")
TEXT = "abc<old><new>"


def traits(tok):
    return tok.encode(TEXT), tok.eos_id, dict(runtime_of(tok).settings.chat_templates)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def seen_by_transformers(folder):
    import transformers

    try:
        auto = transformers.AutoTokenizer.from_pretrained(folder)
    except Exception:  # `tokenizers` raises no narrower class
        return None
    return auto.encode(TEXT), auto.eos_token_id, auto.chat_template or {}


@forks
@pytest.mark.parametrize(
    ("old", "new", "save"),
    [
        (None, NEW, NEW.save_pretrained),
        (OLD, NEW, NEW.save_pretrained),
        (OLD, BARE, AutoTokenizer(BARE, "").save_pretrained),
    ],
    ids=["first", "over", "compat"],
)
def test_a_killed_save_never_leaves_a_mix(old, new, save, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill does not need it
    start, folder = tmp_path / "start", tmp_path / "model"
    start.mkdir()
    for name in ("model.safetensors", ".model.safetensors.0123abcd.partial"):
        (start / name).write_text("not the tokenizer's")
    if old:
        old.save_pretrained(start)
    save(shutil.copytree(start, tmp_path / "whole"))
    whole, sound = contents(tmp_path / "whole"), [traits(one) for one in (old, new) if one]
    assert len([*(tmp_path / "whole").glob("*safetensors*")]) == 2
    refusals = 0
    for step in itertools.count():
        if not is_killed(save, shutil.copytree(start, folder), step):
            break
        try:
            assert traits(lexel.load(folder)) in sound
        except NotFoundError:
            assert not old
        except FormatError as error:
            refusals += 1
            assert "save into this folder was stopped" in str(error)
            assert traits(lexel.load(folder / "tokenizer.bin")) == traits(new)
        assert seen_by_transformers(folder) in (None, *sound)
        save(folder)
        assert contents(folder) == whole
        shutil.rmtree(folder)
    assert refusals
    assert seen_by_transformers(folder) == traits(lexel.load(folder)) == traits(new)


@forks
def test_saving_the_same_again_never_shuts_out_a_reader(tmp_path):
    BARE.save_pretrained(tmp_path)
    for step in itertools.count():
        if not is_killed(BARE.save_pretrained, tmp_path, step):
            break
        assert traits(lexel.load(tmp_path)) == traits(BARE)


def test_a_rerun_clears_the_partial_files_of_another_tokenizer(tmp_path):
    (tmp_path / "additional_chat_templates").mkdir()
    for name in (".chat_template.jinja", "additional_chat_templates/.rag.jinja", ".tokenizer.bin"):
        (tmp_path / f"{name}.0123abcd.partial").touch()
    BARE.save_pretrained(tmp_path)
    assert not [*tmp_path.rglob(".*")]


def test_the_stand_alone_class_lists_what_it_saved_under_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved = AutoTokenizer(BARE, "").save_pretrained("~/model")
    assert saved and list(saved) == sorted(map(str, (tmp_path / "model").iterdir()))


def test_a_full_disk_leaves_the_old_tokenizer(tmp_path, monkeypatch):
    OLD.save_pretrained(tmp_path)
    before, files = contents(tmp_path), itertools.count()

    def fsync(_):
        if next(files) == 6:  # the last
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match="No space"):
        NEW.save_pretrained(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="a folder cannot be locked there")
def test_saves_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda tok: tok.save_pretrained(tmp_path), [OLD, NEW, BARE] * 3))
    last = CompiledTokenizer.open(str(tmp_path / "tokenizer.bin"))
    assert traits(lexel.load(tmp_path)) == traits(lexel.Tokenizer(last))


def test_a_load_that_a_save_overtakes_starts_again(tmp_path, monkeypatch):
    monkeypatch.setenv("LEXEL_CACHE", str(tmp_path / "cache"))
    OLD.save_pretrained(tmp_path)
    read_config = tokenizer_json.read_config

    def overtaken(*arguments, **named):
        NEW.save_pretrained(tmp_path)
        return read_config(*arguments, **named)

    monkeypatch.setattr(tokenizer_json, "read_config", overtaken)
    assert traits(lexel.load(tmp_path)) == traits(NEW)
