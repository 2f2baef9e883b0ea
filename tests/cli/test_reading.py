"""Each command that reads a corpus reads it alike, and passes over nothing in silence."""

import gzip
import json
import re
from pathlib import Path

import pytest

import lexel
from lexel import LexelError
from lexel.cli import _run
from lexel.corpus import shard
from lexel.train import train
from tests.corpus.samples import jsonl, saved

COMMANDS = {
    "shard": "shard -o out -t lexel-52k",
    "count": "count",
    "encode": "encode",
    "split": "split --max-tokens 9",
    "train": "train -o out --plain --vocab-size 257",
    "diff": "diff lexel-52k lexel-52k",
    "compare": "compare lexel-52k --on",
}
IMAGE = {"messages": [{"role": "user", "content": [{"type": "image"}]}]}
every_command = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture
def warnings_of(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments):
        assert _run([*COMMANDS[command].split(), *arguments]) == 0
        return caplog.messages

    return run


@every_command
def test_bad_files_are_refused(warnings_of, command):
    for data in (jsonl(["aa"]), b"id,text\n1,aa\n", b"Reviews, March 2024\nid,text\n1,aa\n"):
        name = saved(Path("a.csv.gz" if b"March" in data else "test.gz"), gzip.compress(data)).name
        with pytest.raises(LexelError, match=r'no field "body" \(the fields are "id" and "text"'):
            warnings_of(command, name, "--field", "body")
    for name in ("a.gz", "a.txt.zst", "a.jsonl.bz2", "a.zip"):
        with pytest.raises(LexelError, match=r"a failed download|not zip"):
            warnings_of(command, saved(Path(name), b"").name)


@every_command
def test_what_is_read_twice_or_gives_no_text_is_summed_up(warnings_of, command):
    files = {"a.jsonl": jsonl(["aa aa"]), "b.jsonl": jsonl(["", "a", " \n\u3000"])}
    files |= {"c.txt": b"", "d.csv": b"id,text\n1,\n", "e.json": b"[]"}
    for name, data in files.items():
        saved(Path(name), data)
    Path("link.jsonl").symlink_to("a.jsonl")
    assert warnings_of(command, *files, "link.jsonl", "--field", "text") == [
        "the inputs name 'link.jsonl' more than once, so it is read again",
        "2 of the files gave no document, such as 'c.txt'; "
        "3 of the documents had no text, the first in 'b.jsonl'",
    ]


@pytest.mark.parametrize("command", ["count", "train", "count --chat", "shard --chat"])
def test_a_conversation_in_which_nothing_is_said(warnings_of, command):
    silent = {"messages": [{"role": "user", "content": " "}]} if "--chat" in command else IMAGE
    records = [silent, {"messages": [{"role": "user", "content": "aa aa"}]}, silent]
    saved(Path("a.json.gz"), gzip.compress(json.dumps(records).encode()))
    assert warnings_of(*command.split(), "a.json.gz") == [
        "2 of the documents had no text, the first in 'a.json.gz'"
    ]


def test_advice_is_in_the_callers_own_terms(warnings_of):
    path = saved(Path("a.jsonl"), jsonl(["a"], "body"))
    for call in (train, lambda *both: shard(*both, lexel.load())):
        with pytest.raises(LexelError, match=r"; try field='body'$"):
            call(path, "out")
        for text in ("some text", "Hello.", "See https://a.b/c now", "long\n" * 2000, "\u4e16", ""):
            with pytest.raises(LexelError, match=re.escape('try [{"text": one} for')) as caught:
                call([text, "more text"], "out")
            assert len(str(caught.value)) < 300
        with pytest.raises(LexelError, match=r"my notes\.txt: no such file.* matching it$"):
            call(["my notes.txt"], "out")
    for command in ("shard", "train"):
        with pytest.raises(LexelError, match=r"; try --field body$"):
            warnings_of(command, "a.jsonl")
        with pytest.raises(LexelError, match=r"matching it$"):
            warnings_of(command, "none")
