"""`lexel chat` and `lexel convert`."""

import io
import os
import pty
import signal
import subprocess
import sys
import wave

import psutil
import pytest

import lexel.assistant
from lexel.assistant import Speaker
from lexel.cli import main
from tests.assistant.scripted import scripted
from tests.assistant.voices import steady_voice
from tests.cli.program import LEXEL, error
from tests.material import ROOT, SMOLLM3, hub_folder
from tests.web.servers import wait_for

TOOLS = '''\ufefffrom functools import cache\r
from os.path import join\r
from beside_the_tools import TWO\r
@cache\r
def double(n: int):\r
    """Double a number."""\r
    return TWO * n\r
'''
SCRIPTED_PROGRAM = """
import signal, sys, lexel.assistant, lexel.cli
from tests.assistant.scripted import scripted
replies = ["Hello", " Why so?\\n2. What else?", "Because" + " word" * 30]
model, backend = scripted(lexel.load(sys.argv.pop()), *replies)
backend.on_read = lambda: len(backend.script) == 30 and signal.raise_signal(signal.SIGINT)
lexel.assistant.open_model = lambda *_, **__: model
lexel.cli.main()
"""


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs the program in this process, which has the model libraries loaded already."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["lexel", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def script(monkeypatch, smollm3):
    def script(*replies):
        model, backend = scripted(smollm3, *replies)
        monkeypatch.setattr(lexel.assistant, "open_model", lambda *_, **__: model)
        return backend

    return script


def test_convert_then_chat(llama_cpp, run, tiny, tmp_path):
    path = tmp_path / "a.gguf"
    status, out, err = run("convert", tiny, "--out", path, "--quantize", "Q8_0", "--threads", 1)
    assert (status, out, err) == (0, "", f"wrote {path} (0.2 MB)\n")
    status, out, err = run("chat", "-m", path, "--text", "Hi", "--max-tokens", 9, "--threads", 1)
    assert (status, err) == (0, "(cut off at 9 tokens)\n")
    assert out.strip()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_each_line_is_a_message_and_only_answers_reach_stdout(run, script, encoding):
    backend = script("One\x1b[2J", "Hm</think>Two", "Three", "Four")
    lines = "é\r\n\r\n/think b\r\nc\n/clear\n/no_think\nWhat is 2*3?\n/quit\nnever"
    status, out, err = run("chat", "--system", "Be kind.", stdin=lines.encode(encoding))
    assert (status, out, err) == (0, "One\\x1b[2J\nTwo\nThree\nFour\n", "Hm\nthinking: off\n")
    assert "Be kind." in backend.text
    assert "Three" not in backend.text


def test_a_file_of_tools(run, script, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "beside_the_tools.py").write_text("TWO = 2")
    backend = script('<tool_call>{"name": "double", "arguments": {"n": 21}}</tool_call>', "42!")
    (path := tmp_path / "tools.py").write_bytes(TOOLS.encode())
    assert run("chat", "--tools", path, stdin=b"Go") == (0, "42!\n", 'double({"n": 21}) -> 42\n')
    assert "join" not in backend.text
    path.write_text("def (")
    assert run("chat", "--tools", path)[2].startswith(f"error: {path}: SyntaxError")


def test_a_spoken_question_gets_a_spoken_answer_without_the_reasoning(run, script, tmp_path):
    backend = script("Let me think about it. " * 9 + "</think>**Paris.**")
    question, answer = tmp_path / "in.WAV", tmp_path / "out.WAV"
    speaker = Speaker(steady_voice(tmp_path), threads=1)
    question.write_bytes(speaker.speak("Name the capital of France."))
    options = ["--whisper", "openai/whisper-tiny", "--thinking", "on", "--threads", 1]
    assert run("chat", "--audio", question, "--speak", answer, *options)[:2] == (0, "**Paris.**\n")
    assert "france" in backend.text.lower()
    with wave.open(str(answer)) as sound:
        assert 0.3 < sound.getnframes() / sound.getframerate() < 2.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chat", "-m", "missing.gguf"], "no such file"),
        (["chat", "--audio", "missing.wav"], "no such file"),
        (["chat", "--audio", "a.wav", "--text", "a"], "not both"),
        (["chat", "--speak", "a.txt"], r".wav"),
        (["chat", "--speak", "missing/a.wav"], "no folder missing"),
        (["chat", "--temperature", "-1"], "temperature"),
        (["convert", "./missing", "--out", "a.gguf"], "no such file"),
    ],
)
def test_mistakes_are_one_line(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_a_file_that_is_no_model(llama_cpp, tmp_path):
    (path := tmp_path / "a.gguf").write_text("version https://git-lfs.github.com/spec/v1")
    assert "not a GGUF file" in error("chat", "-m", path)


def test_on_a_terminal_pastes_stay_whole_suggestions_follow_and_ctrl_c_loses_least(smollm3):
    ours, theirs = pty.openpty()
    command = [LEXEL[0], "-c", SCRIPTED_PROGRAM, "chat", hub_folder(SMOLLM3)]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    shown = b""

    def expect(text):
        nonlocal shown
        while text not in shown:
            shown += os.read(ours, 1 << 16)
        shown = shown.partition(text)[2]

    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | {"TERM": "xterm"}, **streams
    ) as child:
        os.close(theirs)
        try:
            expect(b"Loading")
            expect(b"\x1b[?2004h")  # asks the terminal to mark pastes
            os.write(ours, b"\x1b[200~/no_think\nHi\n/quit\x1b[201~\n")
            expect(b"Hello")
            expect(b"/2 What else?")
            os.write(ours, b"/1\n")
            expect(b"Why so?")
            expect(b"Because word\r\n")  # the program gives itself a Ctrl-C at the first "word"
            expect(b"no thinking")
            expect(b"> ")
            os.write(ours, b"half typed")
            expect(b"half typed")
            # `input` misses a signal that comes while it echoes a key, so let it block first.
            wait_for(lambda: psutil.Process(child.pid).status() == psutil.STATUS_SLEEPING)
            child.send_signal(signal.SIGINT)
            expect(b"> ")
            os.write(ours, b"/quit\n")
            assert child.wait() == 0
        finally:
            child.kill()
            os.close(ours)
