import os

import pytest

import lexel
from lexel.errors import FormatError, InputError, NotFoundError
from lexel.formats import registry
from lexel.formats.registry import digest_of_files
from tests.native.small import byte_level


def files(folder, **contents):
    folder.mkdir()
    for name, content in contents.items():
        (folder / name).write_text(content)
    return [folder / name for name in contents]


def test_the_folder_and_the_order_do_not_matter(tmp_path):
    here, there = files(tmp_path / "1", a="x", b="y"), files(tmp_path / "2", b="y", a="x")
    assert digest_of_files(here) == digest_of_files(there)


def test_names_and_content_matter(tmp_path):
    kinds = [{"a": "x", "b": "y"}, {"a": "y", "b": "x"}, {"a": "xy", "b": ""}, {"a": "x", "c": "y"}]
    sets = [files(tmp_path / str(n), **kind) for n, kind in enumerate(kinds)]
    assert len({digest_of_files(paths) for paths in sets}) == 4


def test_an_edit_that_keeps_the_size_and_the_date_is_noticed(tmp_path):
    [path] = files(tmp_path / "1", a="x")
    before, stamp = digest_of_files([path]), path.stat().st_mtime_ns
    path.write_text("y")
    os.utime(path, ns=(stamp, stamp))
    assert digest_of_files([path]) != before


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    with pytest.raises(NotFoundError, match="gone"):
        digest_of_files([tmp_path / "gone"])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FormatError, match="not a regular file"):
        digest_of_files([tmp_path / "pipe"])


@pytest.mark.parametrize(
    ("beside", "source", "kind", "message"),
    [
        ("tokenizer.model", "", FormatError, "not a SentencePiece model"),
        ("other.txt", "", NotFoundError, "nor vocab.json with merges.txt"),
        ("other.txt", "vocab.json", FormatError, 'no "model" object'),
    ],
)
def test_a_vocab_json_without_merges_is_no_tokenizer(tmp_path, beside, source, kind, message):
    files(tmp_path / "model", **{"vocab.json": '{"a": 0}', beside: "x"})
    with pytest.raises(kind, match=message):
        lexel.load(tmp_path / "model" / source)


def test_a_folder_without_a_tokenizer_says_what_would_do(tmp_path):
    with pytest.raises(NotFoundError, match=r"holds no tokenizer\.json.*vocab\.txt.*SentencePiece"):
        lexel.load(tmp_path)
    (tmp_path / "vocab.txt").touch()
    with pytest.raises(FormatError, match="not a WordPiece vocabulary"):
        lexel.load(tmp_path)


def test_a_link_that_leads_nowhere_is_a_missing_file(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to("gone")
    with pytest.raises(NotFoundError, match=r"tokenizer\.json: no such file"):
        lexel.load(tmp_path)


def read(path):
    """The reader of a toy format, whose one merge follows its magic."""
    return byte_level([tuple(path.read_text().removeprefix("TOY "))])


def test_a_new_format_needs_only_a_reader_and_an_entry(tmp_path, monkeypatch):
    toy = registry.Format(__name__, ".toy", b"TOY ", in_folder=(("merge",),))
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, toy))
    monkeypatch.setenv("LEXEL_CACHE", str(tmp_path / "cache"))
    [path] = files(tmp_path / "model", merge="TOY ab")
    for source in (path, path.parent):
        assert lexel.load(source, special_tokens={"<m>": 257}).encode("ab<m>") == [256, 257]
    with pytest.raises(InputError, match="its own pattern"):
        lexel.load(path, pattern="gpt2")
