import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lexel
from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.formats.cache import cache_folder, compiler_files
from lexel.formats.registry import FORMATS
from lexel.tokenizer import runtime_of
from tests.native.small import byte_level, compiled


@pytest.fixture
def folder(tmp_path, monkeypatch):
    compiled(byte_level([("a", "b")])).save_pretrained(tmp_path / "model")
    monkeypatch.setenv("LEXEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "model"


def test_a_source_is_compiled_once(folder, monkeypatch):
    lexel.load(folder)
    monkeypatch.delattr(CompiledTokenizer, "compile")
    assert lexel.load(folder.rename(folder.with_name("moved"))).encode("ab") == [256]


def test_an_edit_wins_over_the_cache_and_over_a_stale_binary(folder):
    lexel.load(folder)
    file = json.loads((folder / "tokenizer.json").read_bytes())
    file["model"]["merges"] = []
    (folder / "tokenizer.json").write_text(json.dumps(file))
    assert lexel.load(folder).encode("ab") == [97, 98]
    (folder / "tokenizer.json").unlink()
    assert lexel.load(folder).encode("ab") == [256]


def test_a_damaged_entry_is_replaced(folder):
    lexel.load(folder)
    (entry,) = (folder.parent / "cache").iterdir()
    sound = entry.read_bytes()
    entry.unlink()
    entry.write_bytes(sound[:-9])
    assert lexel.load(folder).encode("ab") == [256]
    assert entry.read_bytes() == sound


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    (folder.parent / "cache").write_text("a file is in the way")
    assert lexel.load(folder).encode("ab") == [256]


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer.bin"])
def test_special_tokens_can_be_added_but_not_a_pattern(folder, name):
    assert lexel.load(folder / name, special_tokens={"<m>": 257}).encode("ab<m>") == [256, 257]
    with pytest.raises(lexel.LexelError, match="its own pattern"):
        lexel.load(folder / name, pattern="gpt2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tokenizer.model", b"\n\x0e\n\x05<unk>", "SentencePiece"),
        ("pytorch_model.bin", b"PK\3\4", "not a tokenizer.bin"),
        ("missing.bin", None, "no such file"),
    ],
)
def test_files_that_are_something_else(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(lexel.LexelError, match=message):
        lexel.load(tmp_path / name)


def test_the_reference_can_save_the_built_in_vocabulary_again(tmp_path):
    import tokenizers

    built_in, path = lexel.load(), str(tmp_path / "tokenizer.json")
    built_in.save_pretrained(tmp_path)
    tokenizers.Tokenizer.from_file(path).save(path)
    again = lexel.load(tmp_path)
    assert (again.fingerprint, runtime_of(again).kernel.is_native) == (built_in.fingerprint, True)


def test_the_cache_keeps_only_its_newest_entries(folder):
    cache = folder.parent / "cache"
    cache.mkdir()
    for number in range(70):
        (cache / f"{number:032x}.bin").touch()
        os.utime(cache / f"{number:032x}.bin", (number, number))
    (cache / "mine.bin").touch()
    lexel.load(folder)
    names = {path.name for path in cache.iterdir()}
    assert len(names) == 65
    assert {"mine.bin", f"{7:032x}.bin"} <= names


def test_each_option_has_its_own_entry(folder):
    for id in (257, 258):
        assert lexel.load(folder, special_tokens={"<m>": id}).encode("<m>") == [id]


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's folders")
@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({"LEXEL_CACHE": "~/mine", "XDG_CACHE_HOME": "/xdg"}, "~/mine"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/lexel"),
        ({}, "~/.cache/lexel"),
    ],
)
def test_the_folder_is_that_of_the_first_release(monkeypatch, variables, wanted):
    for name in ("LEXEL_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert cache_folder() == Path(wanted).expanduser()


def test_an_edit_to_any_module_that_compiles_gives_new_entries():
    readers = ", ".join(format.reader for format in FORMATS)
    script = f"""if True:
        import sys, lexel
        early = set(sys.modules)
        import lexel.compiler.serialization, lexel.compiler.tables, {readers}
        for name in set(sys.modules) - early | {{"lexel.compiler.tokenizer_bin"}}:
            if name.startswith("lexel.") and not name.startswith("lexel._support"):
                print(sys.modules[name].__file__)
    """
    used = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    used.append(Path(lexel.__file__).with_name("pipeline") / "unicode.json")
    assert len(used) > 30
    assert set(map(Path, used)) <= set(compiler_files())
