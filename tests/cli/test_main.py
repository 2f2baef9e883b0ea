"""What holds for every command."""

import re
import signal
import subprocess
import sys

import pytest

from lexel.cli._terminal import printable
from lexel.tokenizer import runtime_of
from tests.cli.program import LEXEL, error, on_terminal, output


@pytest.fixture
def compiled(smollm3, tmp_path):
    runtime_of(smollm3).compiled.save(tmp_path / "tokenizer.bin")
    return tmp_path / "tokenizer.bin"


def test_help_lists_the_commands():
    listed = re.findall(r"^  (\w+)  ", output().decode(), re.MULTILINE)
    assert listed[:6] == ["encode", "decode", "count", "split", "inspect", "compile"]


def test_version():
    assert output("--version").startswith(b"lexel ")


def test_usage_errors_are_one_line():
    assert "Did you mean 'encode'" in error("encdoe", status=2)
    assert "(see lexel encode --help)" in error("encode", "--max-tokens", "many", status=2)


def test_a_name_in_an_error_is_only_text():
    line = error("count", "[red]\x1b[2J:smile:\nx")
    assert line == r"error: cannot read [red]\x1b[2J:smile: x: no such file or folder"


def test_printable_spells_out_what_a_terminal_would_obey():
    assert printable("\x1b\x9b\x07\r\u202e\udcff") == r"\x1b\x9b\x07\r\u202e\udcff"
    assert printable("a\tb\r\né 👩‍🚀\n") == "a\tb\r\né 👩‍🚀\n"


def test_a_terminal_is_told_the_tokenizer(compiled):
    shown = on_terminal("count", "--text", "Hi", LEXEL_TOKENIZER=str(compiled), TERM="dumb")
    assert shown == f"tokenizer: {compiled}\n1\n"


@pytest.mark.parametrize("words", [1, 100_000])
def test_a_closed_pipe_is_quiet(compiled, words):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*LEXEL, "encode", "-t", compiled], **streams) as process:
        process.stdout.close()
        process.stdin.write(b"word " * words)
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line(compiled):
    with open("/dev/full", "wb") as full:
        command = [*LEXEL, "count", "-t", compiled, "--text", "Hi"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"error: [Errno 28] No space left on device\n")


def test_ctrl_c_is_quiet(compiled):
    def heed_interrupts():  # a shell's background job is born ignoring them
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*LEXEL, "count", "-t", compiled]
    with subprocess.Popen(command, preexec_fn=heed_interrupts, **streams) as process:
        process.stdin.write(b"x" * 500_000)  # more than a pipe holds, so the command is reading
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == (b"", b"", 130)


def test_a_command_imports_only_what_it_needs(compiled):
    command = [sys.executable, "-v", *LEXEL[1:], "count", "-t", compiled, "--text", "Hi"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"^import '([\w.]+)'", log, re.MULTILINE))
    assert "lexel.cli.count" in imported
    assert not imported & {"lexel.cli.compile", "numpy", "huggingface_hub", "jinja2", "pyarrow"}
