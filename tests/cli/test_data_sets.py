"""count, encode, split and inspect on folders and data sets, mostly in this process, for speed."""

import gzip
import json
import lzma
import random
import shutil
import statistics
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexel
from lexel.cli import _run
from lexel.cli._tree import files_in
from tests.cli.program import output
from tests.corpus.samples import jsonl, prose, saved

TEXTS = prose(101, 200)
PAIR = {"prompt": "Clear \x1b[2J it?", "completion": "No."}


@pytest.fixture(scope="module")
def tok():
    return lexel.load()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, caplog):
    """Gives stdout, and all else that was said."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        caplog.clear()
        assert _run(list(map(str, arguments))) == 0
        printed = capsys.readouterr()
        return printed.out, printed.err + caplog.text

    return run


def rows(printed):
    return [json.loads(line) for line in printed[0].splitlines()]


def test_count_walks_a_folder(run, tok):
    files = {".gitignore": b"\xef\xbb\xbf*.log\r\nbuild/\r\n", "src/.gitignore": b"!keep.log"}
    files |= {"a.md": b"One two", "src/keep.log": "Kept".encode("utf-16"), "src/b.py": b"x = 1"}
    others = {"c.log": b"no", "build/d.py": b"no", ".git/HEAD": b"no", "e.png": b"\x89PNG\0"}
    for name, data in (files | others | {"f.jsonl.gz": gzip.compress(b"{}")}).items():
        saved(Path(name), data)
    Path("loop").symlink_to(".")
    table, said = run("count", ".")
    *lines, total = (line.split() for line in table.splitlines())
    assert [name for _, name in lines] == sorted(files)
    assert lines[-1] == [str(tok.count("Kept")), "src/keep.log"]
    assert total == [str(sum(int(count) for count, _ in lines)), "total"]
    assert "skipped 2 binary files" in said
    assert [row["source"] for row in rows(run("count", "--json", "build"))] == ["build/d.py"]


@pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")
def test_the_files_are_those_that_git_lists(tmp_path):
    rng, names = random.Random(0), ["a", "b", "c.x", "d.x"]
    patterns = ["a", "b/", "/a", "*.x", "a/*", "**/c.x", "a/**/d.x", "b/c.x", "*", "*/", "[cd].*"]
    patterns += ["a/**", "**/b", "/*", "a/b", "c.x  ", "#c.x", "[!c].x"]
    patterns += ["!", "a\\", "[z-e]"]  # which are not valid
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for case in range(60):
        for folder in ("", "a", "b", "a/b", "b/a"):
            for name in names[2:]:
                saved(tmp_path / f"{case}/{folder}/{name}", b"")
            lines = [
                rng.choice(["", "", "!"]) + one for one in rng.sample(patterns, rng.randrange(4))
            ]
            saved(tmp_path / f"{case}/{folder}/.gitignore", "\n".join(lines).encode())
    command = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
    listed = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert {str(path.relative_to(tmp_path)) for path in files_in(tmp_path)} == listed
    for folder in {name[: name.index("/a/") + 2] for name in listed if "/a/" in name}:
        found = {str(path.relative_to(tmp_path)) for path in files_in(tmp_path / folder)}
        assert found == {name for name in listed if name.startswith(f"{folder}/")}


def test_count_takes_a_data_sets_text_and_never_its_stored_bytes(run, tok):
    total = sum(map(tok.count, TEXTS))
    saved(Path("a.jsonl"), jsonl(TEXTS, "body"))
    saved(Path("in/b.jsonl.zst"), pa.compress(jsonl(TEXTS), "zstd", asbytes=True))
    pq.write_table(pa.table({"text": TEXTS}), "in/c.parquet")
    saved(Path("d.txt.xz"), lzma.compress(b"One\r\ntwo"))
    assert run("count", "a.jsonl", "--field", "body") == (f"{total}\n", "")
    assert run("count", "in/b.jsonl.zst") == (f"{total}\n", "")
    assert rows(run("count", "in", "--field", "text", "--json")) == [
        {"source": name, "count": total, "documents": 101}
        for name in ("in/b.jsonl.zst", "in/c.parquet")
    ]
    assert run("count", "d.txt.xz")[0] == str(tok.count("One\r\ntwo")) + "\n"
    whole, said = run("count", "a.jsonl")
    assert int(whole) == tok.count(jsonl(TEXTS, "body")) and "give --field" in said
    assert output("count", "--field", "text", stdin=jsonl(TEXTS)) == b"%d\n" % total


def test_stats(run, tok):
    lengths = sorted(map(tok.count, TEXTS[:100]))
    saved(Path("a.jsonl"), jsonl(TEXTS[:100]))
    [facts] = rows(run("count", "a.jsonl", "--stats", "--json"))
    expected = (sum(lengths), statistics.median(lengths), lengths[94], lengths[-1])
    assert (facts["count"], facts["median"], facts["p95"], facts["max"]) == expected
    within = 0
    for bar in facts["histogram"]:
        within += bar["documents"]
        assert within == sum(length <= bar["up_to"] for length in lengths)
    shown = run("count", "a.jsonl", "--stats")[0].splitlines()
    assert ["95th", "percentile", str(lengths[94])] in map(str.split, shown)
    assert "100.0%  #" in shown[-1]


def test_a_second_field_gets_a_warning_and_shapes_are_named(run, tok):
    saved(Path("a.json.gz"), gzip.compress(json.dumps([PAIR]).encode()))
    count, said = run("count", "a.json.gz", "--field", "prompt", "--field=completion")
    assert int(count) == tok.count("No.") and "only the last is read" in said and "--chat" in said
    assert "as prompt and completion" in run("count", "a.json.gz")[1]
    printed = run("encode", "--chat", "--json", "a.json.gz")
    assert rows(printed)[0]["ids"] == lexel.chat.Chat(tok).features()(PAIR)["input_ids"]
    assert "reading 'a.json.gz' as prompt and completion" in printed[1]


def test_split_and_encode_give_each_documents_place(run, tok):
    texts = ["\ufeff<|im_end|> " * 9, "", *TEXTS[:9]]
    saved(Path("in/a.jsonl"), jsonl(texts))
    saved(Path("in/b.md"), b"# Notes\r\n\r\nOne.")
    *chunks, last = rows(
        run("split", "in", "--max-tokens", 20, "--overlap", 4, "--json", "--plain")
    )
    assert {chunk["document"] for chunk in chunks} == {0, *range(2, 11)}
    for chunk in chunks:
        assert texts[chunk["document"]][chunk["start"] : chunk["end"]] == chunk["text"]
        assert tok.count(chunk["text"], plain=True) == chunk["count"] <= 20
    assert (last["source"], last["start"], last["end"]) == ("in/b.md", 0, 15)
    encoded = rows(run("encode", "in/a.jsonl", "--field", "text", "--json"))
    assert [row["ids"] for row in encoded] == list(map(tok.encode, texts))


def test_shard_reports_its_holdout_and_inspect_shows_masks(run):
    records = [PAIR | {"completion": f"No {n}."} for n in range(20)]
    Path("a.json").write_text(json.dumps(records))
    said = run("shard", "a.json", "--chat", "--holdout", 0.3, "-o", "out", "-t", "lexel-52k")[1]
    held = len(lexel.corpus.open_shards("out/holdout"))
    assert f"out/holdout: {held} documents" in said and "from prompt and completion" in said
    assert f"a.json: {20 - held} documents" in run("inspect", "out")[0]
    heading, context, learned, *_ = run("inspect", "out", "--show", 2)[0].splitlines()
    assert heading.startswith("--- document 0") and r"Clear \x1b[2J it?" in context
    assert learned.startswith('learned  "No ')
    assert [
        len(row["assistant_mask"]) > 0 for row in rows(run("inspect", "out", "--show", 2, "--json"))
    ] == [True] * 2
