"""`writing`, after a kill and beside another writer."""

import signal
import subprocess
import sys

import pytest

from lexel._support.files import writing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="nothing is cleared there")

KILLED = """if True:
    import os, pathlib, signal, sys
    from lexel._support.files import writing
    with writing(pathlib.Path(sys.argv[1])) as file:
        pathlib.Path(file.name).with_name("scratch").write_bytes(b"more")
        os.kill(os.getpid(), signal.SIGKILL)
"""


def left_by_a_kill(path):
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    (left,) = path.parent.glob(f".{path.name}.*.partial")
    return left


def write(path, data):
    with writing(path) as file:
        file.write(data)


def test_a_rerun_clears_what_a_killed_writer_of_that_path_left(tmp_path):
    left_by_a_kill(path := tmp_path / "a.gguf")
    other = left_by_a_kill(tmp_path / "b.gguf")
    write(path, b"whole")
    assert ({*tmp_path.iterdir()}, path.read_bytes()) == ({path, other}, b"whole")


def test_a_writer_at_work_is_left_alone(tmp_path):
    with writing(path := tmp_path / "a.gguf") as slow:
        slow.write(b"slow")
        write(path, b"quick")
        assert path.read_bytes() == b"quick"
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], b"slow")


def test_a_writer_on_another_host_is_left_alone(tmp_path, monkeypatch):
    left = left_by_a_kill(path := tmp_path / "a.gguf")
    monkeypatch.setattr("platform.node", lambda: "another host")
    write(path, b"whole")
    assert left.exists()


def test_an_error_leaves_the_old_file_and_nothing_else(tmp_path):
    write(path := tmp_path / "new" / "a.gguf", b"old")
    with pytest.raises(KeyboardInterrupt), writing(path):
        raise KeyboardInterrupt
    assert ([*path.parent.iterdir()], path.read_bytes()) == ([path], b"old")
