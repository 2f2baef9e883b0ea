"""The race must notice wrong ids, crashes and hangs, or its table proves nothing."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.race import texts
from benchmarks.race.entrants import ENTRANTS, LEXEL, Failure, Track
from benchmarks.race.heats import race
from benchmarks.race.report import summarize
from benchmarks.race.rows import Job, Row
from tests.material import ROOT, SMOLLM2, hub_folder

BATCH = Job(Row("english", "batch", "MB/s", "batch", list), ROOT, 1, 1_000_000, "right")


def test_lexel_and_the_reference_race_on_a_users_file(tmp_path):
    notes, results, chart = tmp_path / "Notes.txt", tmp_path / "out.json", tmp_path / "out.svg"
    notes.write_text("The fox 🦊 counted 20481 stars.\n" * 100, "utf-16")
    command = [sys.executable, "-m", "benchmarks.race", notes, "--work", tmp_path, "--runs", "1"]
    command += ["--tokenizer", hub_folder(SMOLLM2), "--json", results, "--chart", chart]
    command += [
        "--rows",
        "notes,notes-stream,decode,startup,offsets",
        "--peers",
        "lexel,tokie,reference",
    ]
    command += ["--peers-python", tmp_path / "none"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| batch, notes, 1 core (MB/s)" in done.stdout
    assert "tokie did not race" in done.stdout
    assert "tokenizers 0.23" in chart.read_text()
    rows = json.loads(results.read_text())["rows"]
    assert [row["name"] for row in rows] == [
        "notes",
        "notes-stream",
        "decode",
        "startup",
        "offsets",
    ]
    for row in rows:
        assert row["checked"]
        assert [result["is_wrong"] for result in row["results"].values()] == [False, False]


class ScriptedTrack:
    def __init__(self, **results):
        self.results = {name: iter(values) for name, values in results.items()}

    def measure(self, entrant, jobs):
        return [next(self.results[entrant.name]) for _ in jobs]


def test_the_lead_is_the_median_of_paired_runs_and_faults_are_kept():
    track = ScriptedTrack(
        lexel=[(0.002, "right"), (0.001, "right"), (0.5, "right")],
        fastokens=[(0.004, "right"), (0.004, "wrong"), (0.004, "right")],
        gigatoken=[(0.0035, "right"), Failure("hangs", "")],
        tiktoken=[(1.0, "right")],
    )
    entrants = [entrant for entrant in ENTRANTS if entrant.name in track.results]
    row = summarize(BATCH, race(track, [BATCH], entrants, 3, False, lambda message: None))
    assert (row["best_peer"], row["lead"]) == ("fastokens", {"lexel": 2})
    assert row["spread"] == {"lexel": [0.008, 4]}
    assert [name for name, result in row["results"].items() if result["is_wrong"]] == ["fastokens"]
    assert row["results"]["gigatoken"]["median"] is None
    assert row["results"]["tiktoken"]["figures"] == [1]


@pytest.mark.parametrize(
    ("script", "failure"),
    [
        ("kill -KILL $$", Failure("fails", "killed by SIGKILL")),
        ("echo PanicException >&2; exit 1", Failure("fails", "PanicException")),
        ("exec sleep 60", Failure("hangs", "no result in 2 s")),
    ],
)
def test_a_process_that_dies_loses_only_the_row_it_was_on(tmp_path, script, failure):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\necho '[0.5, \"right\"]'\n{script}\n")
    python.chmod(0o755)
    peer = replace(LEXEL, in_peers_environment=True)
    results = Track(tmp_path, python, timeout=2).measure(peer, [BATCH] * 3)
    assert results == [(0.5, "right"), failure, (0.5, "right")]


def test_a_long_text_file_becomes_a_batch(tmp_path):
    text = "a line of text\n" * 30_000
    (tmp_path / "book.txt").write_text(text)
    documents = texts.documents(tmp_path / "book.txt")
    assert len(documents) > 10
    assert "".join(documents) == text
    assert len("".join(texts.mixture([tmp_path / "book.txt"], 1_000_000))) == 1_000_000
