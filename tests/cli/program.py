"""Running `lexel` as a user does: in a process of its own, on pipes or on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

LEXEL = [sys.executable, "-m", "lexel"]


def run(*arguments, stdin=b"", **options):
    command = [*LEXEL, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, **options)


def output(*arguments, **options):
    """The stdout of a run that succeeds and has nothing else to say."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def error(*arguments, status=1, **options):
    """The one line of a run that fails."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    [line] = done.stderr.decode().splitlines()
    assert line.startswith("error: ")
    return line


def on_terminal(*arguments, **environment):
    """All that a run sends to a terminal."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*LEXEL, *map(str, arguments)], env=environment, **streams):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(ours, 1 << 16):
                shown += data
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")
