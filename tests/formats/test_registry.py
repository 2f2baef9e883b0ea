import os

import pytest

from lexel.errors import FormatError, NotFoundError
from lexel.formats.registry import digest_of_files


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
