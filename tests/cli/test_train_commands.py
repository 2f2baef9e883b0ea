import json

import pytest

import lexel
from tests.cli.program import error, output, run
from tests.train.corpora import code, documents, jsonl, prose, recipe_in


def test_train_then_gate_then_extend(tmp_path):
    done = run("train", recipe_in(tmp_path), "--out", tmp_path / "v1")
    tok = lexel.load(tmp_path / "v1")
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"morphemes" in done.stderr and tok.fingerprint.encode() in done.stderr

    checks = json.loads(run("gate", tmp_path / "v1", "--json").stdout)["checks"]
    assert len(checks) == 7 and all(check["passed"] for check in checks[1:])

    options = ("--extend", tmp_path / "v1", "--add", 5000, "-o", tmp_path / "v2")
    done = run("train", tmp_path / "code.jsonl", *options)
    assert done.returncode == 0 and b"warning: the corpus is too small" in done.stderr
    assert lexel.load(tmp_path / "v2").vocab_size > tok.vocab_size


def test_train_from_word_counts_then_shrink(tmp_path):
    (tmp_path / "counts.tsv").write_bytes(b"\xef\xbb\xbfab\t9\r\n\r\n cd\t5\r\n")
    (tmp_path / "notes.txt").write_text("a cd")
    options = ("--plain", "--word-counts", "--vocab-size", 260, "--special-token", "<eos>")
    assert not run("train", tmp_path / "counts.tsv", *options, "-o", tmp_path / "a").returncode
    assert lexel.load(tmp_path / "a").vocabulary()[256:] == [b"ab", b" c", b" cd", b"<eos>"]
    options = ("--shrink", tmp_path / "a", "--keep", 259, "-o", tmp_path / "b")
    assert not run("train", tmp_path / "notes.txt", *options).returncode
    assert lexel.load(tmp_path / "b").vocabulary()[256:] == [b" c", b" cd", b"<eos>"]
    done = run("train", tmp_path / "notes.txt", *options[:-1], tmp_path / "a")
    assert b"is the tokenizer to start from" in done.stderr
    assert not run("train", tmp_path / "notes.txt", "--plain", "-o", tmp_path / "b").returncode
    assert not (tmp_path / "b/id_map.json").exists()


def test_the_gate_fails_a_vocabulary_without_the_layout(tmp_path):
    import tokenizers

    foreign = tokenizers.ByteLevelBPETokenizer()
    foreign.train_from_iterator([prose(0)], 300, show_progress=False)
    foreign.save(str(tmp_path / "tokenizer.json"))
    done = run("gate", tmp_path)
    rows = {line.split()[0]: line for line in done.stdout.decode().splitlines()}
    assert done.returncode == 1
    assert "FAIL" in rows["integers"] and "pass" in rows["domain"]


@pytest.fixture
def texts(tmp_path):
    jsonl(tmp_path / "code.jsonl", documents(code, 2))
    (tmp_path / "$prose$.1.txt").write_text(prose(0), "utf-8")
    (tmp_path / "$prose$.2.txt").write_text(prose(1), "utf-8")
    return sorted(tmp_path.iterdir())


def test_compare_gives_the_figures_of_encoding_by_hand(tmp_path, texts):
    (tmp_path / "gold.tsv").write_bytes(
        b"\xef\xbb\xbfthe\tthe\r\n\r\nof12345\tof @@12 @@345\t001\r\ntried\ttry @@ed\r\n"
    )
    options = ("--morphology", tmp_path / "gold.tsv", "--json")
    result = json.loads(output("compare", "lexel-52k", "--on", *texts, *options))["lexel-52k"]
    batch, both = lexel.load().encode_batch([prose(0), prose(1)]), f"{prose(0)} {prose(1)}"
    assert list(result["domains"]) == ["$prose$", "code"]
    assert result["domains"]["$prose$"] == {
        "bytes": len(both.encode()) - 1,
        "tokens": len(batch.ids),
        "bytes_per_token": (len(both.encode()) - 1) / len(batch.ids),
        "tokens_per_word": len(batch.ids) / len(both.split()),
        "vocabulary_used": len(set(batch.ids)) / 52_000,
    }
    # " of", "1234", "5" has one of its two boundaries right.
    assert result["morphemes"] == {"words": 2, "precision": 0.5, "recall": 0.5, "f1": 0.5}


def test_compare_prints_a_table_and_draws_a_chart(tmp_path, texts):
    (folder := tmp_path / "sources").mkdir()
    texts[0].rename(folder / "$prose$.py")
    options = ("--read-as", "text", "--chart", tmp_path / "chart.SVG")
    done = run("compare", "lexel-52k", f"--on={folder}", *options)
    assert done.returncode == 0 and b"$prose$" in done.stdout and b"52,000" in done.stdout
    assert b"$prose$" in (tmp_path / "chart.SVG").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("compare", "lexel-52k"), "A B --on FILES"),
        (("compare", "lexel-52k", "--on", "a.txt", "--jsno"), "no such option: --jsno"),
        (("compare", "lexel-52k", "--on", "a.txt", "--chart", "a.doc"), "must end in .svg"),
        (("train", "a.txt", "-o", "out", "--add", "5"), "go together"),
        (("train", "a.txt", "-o", "out", "--keep", "5"), "go together"),
        (("train", "a.txt", "-o", "out", "--vocab-size", "500"), "need --plain"),
    ],
)
def test_a_mistake_is_one_line(arguments, message):
    assert message in error(*arguments)
