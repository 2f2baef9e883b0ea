"""`lexel shard`, and `lexel inspect` on its output, as a user runs them."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pytest

from lexel.corpus import open_shards
from tests.corpus.samples import files_of, jsonl, lexel_command, prose, run_lexel, saved
from tests.material import SMOLLM3, hub_folder


def repeated(path, megabytes, texts):
    block = jsonl(texts)
    with pa.output_stream(path) as file:  # which compresses if the name says so
        for _ in range(megabytes * 10**6 // len(block)):
            file.write(block)
    return path


def test_shard_then_inspect(tmp_path, small_folder):
    saved(tmp_path / "a.jsonl", jsonl(["ab", "c", "ab"]) + b'{"\\u001b[2J": 1}\n')
    command = ("shard", "a.jsonl", "--out", "out", "-t", small_folder, "--dedup")
    stopped = run_lexel(*command, cwd=tmp_path)
    assert (stopped.returncode, stopped.stderr.count("\n")) == (1, 1)
    assert stopped.stderr.startswith('error: a.jsonl line 4: no field "text"')

    done = run_lexel(*command, "--skip-bad", cwd=tmp_path)
    listed, summary = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (0, "")
    assert listed == r'skipped a.jsonl line 4: no field "text" (the only field is "\x1b[2J")'
    assert summary.startswith(
        "out: 2 documents, 7 tokens in 1 uint16 shard, 1 duplicate dropped, 1 bad record skipped"
    )

    facts = json.loads(run_lexel("inspect", tmp_path / "out", "--json").stdout)
    assert (facts["documents"], facts["tokens"], facts["verified"]) == (2, 7, True)
    (tmp_path / "out/shard-00000.bin").write_bytes(bytes(14))
    damaged = run_lexel("inspect", tmp_path / "out")
    assert damaged.returncode == 1
    assert "shard-00000.bin: lost or changed" in damaged.stderr


def test_the_tokenizer_must_be_named(tmp_path, corpus):
    refused = run_lexel("shard", corpus, "--out", tmp_path / "out")
    assert refused.returncode == 1
    assert "name the tokenizer with -t" in refused.stderr


def test_a_terminal_gets_a_bar(tmp_path, corpus, small_folder):
    ours, theirs = pty.openpty()
    command = lexel_command("shard", corpus, "--out", tmp_path / "out", "-t", small_folder)
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stderr=theirs, env=environment), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while more := screen.read(4096):
                shown += more
    assert all(word in shown.decode() for word in ("\u2501", "MB/s", "tokens", "0:00:00 left"))


# The command, with small units. It sends itself a signal once the first shard is in place.
STOPPING = """
import os, signal, sys
from lexel.cli import main
from lexel.cli._progress import ShardProgress
from lexel.corpus.shards import sharding

how, update = int(sys.argv.pop()), ShardProgress.update

def update_or_stop(self, progress):
    if os.path.exists(f"{sys.argv[-1]}/shard-00000.idx"):
        signal.raise_signal(how)
    update(self, progress)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
ShardProgress.update, sharding.UNIT_BYTES = update_or_stop, 10_000
main()
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_command_resumes(tmp_path, small_folder, how):
    path, out = saved(tmp_path / "a.jsonl", jsonl(prose(500, 500))), tmp_path / "out"
    command = ("shard", path, "-t", small_folder, "--shard-tokens", 40_000, "--threads", 1, "--out")
    stopping = [sys.executable, "-c", STOPPING, *map(str, (*command, out, int(how)))]
    process = subprocess.run(stopping, capture_output=True)
    assert process.stderr == b""
    assert process.returncode in (-signal.SIGKILL, 130)
    assert "unfinished" in run_lexel("inspect", out).stderr
    assert "resuming at" in run_lexel(*command, out).stderr
    run_lexel(*command, tmp_path / "whole")
    assert files_of(out) == files_of(tmp_path / "whole")


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst"])
def test_memory_is_flat(tmp_path, name):
    peaks = {}
    for megabytes in (200, 2000):
        path, out = repeated(tmp_path / name, megabytes // 4, prose(9999, 300)), tmp_path / "out"
        command = lexel_command("shard", *[path] * 4, "--out", out, "-t", hub_folder(SMOLLM3))
        subprocess.run(lexel_command("count", "--text", "a", *command[-2:]), check=True)  # compiles
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        assert status == 0
        open_shards(out).verify()
        shutil.rmtree(out)
        path.unlink()
        peaks[megabytes] = usage.ru_maxrss >> 10
    print(f"peak MiB by MB of input: {peaks}")
    assert peaks[2000] < min(1000, 1.25 * peaks[200])
