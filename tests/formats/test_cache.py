import os
import sys
from pathlib import Path

import pytest

from lexel.errors import FormatError, NotFoundError
from lexel.formats.cache import entry


def files(folder, **contents):
    folder.mkdir()
    for name, content in contents.items():
        (folder / name).write_text(content)
    return [folder / name for name in contents]


def test_the_folder_and_the_order_do_not_matter(tmp_path):
    here, there = files(tmp_path / "1", a="x", b="y"), files(tmp_path / "2", b="y", a="x")
    assert entry(here, "") == entry(there, "")


def test_names_content_and_extra_all_matter(tmp_path):
    kinds = [{"a": "x", "b": "y"}, {"a": "y", "b": "x"}, {"a": "xy", "b": ""}, {"a": "x", "c": "y"}]
    sets = [files(tmp_path / str(n), **kind) for n, kind in enumerate(kinds)]
    assert len({entry(paths, extra) for paths in sets for extra in ("", "p", "\ud800")}) == 12


def test_an_edit_that_keeps_the_size_and_the_date_is_noticed(tmp_path):
    [path] = files(tmp_path / "1", a="x")
    before, stamp = entry([path], ""), path.stat().st_mtime_ns
    path.write_text("y")
    os.utime(path, ns=(stamp, stamp))
    assert entry([path], "") != before


@pytest.mark.parametrize(
    ("platform", "variables", "folder"),
    [
        ("linux", {"LEXEL_CACHE": "~/mine", "XDG_CACHE_HOME": "/xdg"}, "~/mine"),
        ("linux", {"XDG_CACHE_HOME": "/xdg"}, "/xdg/lexel"),
        ("linux", {}, "~/.cache/lexel"),
        ("darwin", {}, "~/Library/Caches/lexel"),
        ("win32", {"LOCALAPPDATA": "/local"}, "/local/lexel"),
    ],
)
def test_each_platform_has_its_folder(monkeypatch, platform, variables, folder):
    for name in ("LEXEL_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, "")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "platform", platform)
    assert entry([], "").parent == Path(folder).expanduser()


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    with pytest.raises(NotFoundError, match="gone"):
        entry([tmp_path / "gone"], "")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FormatError, match="not a regular file"):
        entry([tmp_path / "pipe"], "")
