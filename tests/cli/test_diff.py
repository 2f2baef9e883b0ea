import json
from dataclasses import replace

import pytest

from lexel.definition import AddedToken, ByteLevel, Lowercase, PostProcessor, Split
from lexel.differences import first_difference
from lexel.pipeline import patterns
from tests.cli.program import error, output, run
from tests.native.small import byte_level, compiled
from tests.train.corpora import jsonl

BASE = byte_level(pre_tokenizers=(Split(patterns.LLAMA3), ByteLevel()), whole=["Ġcat", "123"])
TEXT = "a cat\né 123 <m> Big"


def with_rules(**changes):
    return replace(BASE, rules=replace(BASE.rules, **changes))


def with_whole(*whole):
    return byte_level(pre_tokenizers=BASE.rules.pre_tokenizers, whole=whole)


DIGITS = with_rules(pre_tokenizers=(Split(patterns.QWEN2), ByteLevel()))


@pytest.mark.parametrize(
    ("other", "cause", "at", "seen"),
    [
        (with_rules(normalizers=(Lowercase(),)), "normalizer", "Big", [[b" Big"], [b" big"]]),
        (DIGITS, "pattern", "123", [[b"123"], [b"1"]]),
        (with_rules(added=(AddedToken(300, "<m>"),)), "added token", "<m>", [[], [b"<m>"]]),
        (with_whole("123"), "merge", " cat", [[b" cat"], [b" ", b"c", b"a", b"t"]]),
        (with_whole("123", "Ġcat"), "ids", " cat", [[b" cat"], [b" cat"]]),
        (with_rules(post_processor=PostProcessor((33,))), "post-processor", "a", [[], [b"!"]]),
    ],
)
def test_each_step_is_told_apart(other, cause, at, seen):
    tokenizers = [compiled(BASE), compiled(other)]
    _, _, found = first_difference(tokenizers, [("one", TEXT)])
    assert (found.cause, found.offset, found.seen) == (cause, TEXT.index(at), seen)


def test_other_ids_do_not_hide_other_tokens():
    tokenizers = [compiled(BASE), compiled(with_whole("123"))]
    name, _, found = first_difference(tokenizers, [("first", "123"), ("second", "a cat")])
    assert (name, found.cause) == ("second", "merge")
    assert first_difference(tokenizers, [("first", "dog")]) is None


def test_the_command_names_the_place_in_a_corpus(tmp_path):
    names = tmp_path / "a", tmp_path / "b"
    for definition, folder in zip((BASE, DIGITS), names, strict=True):
        compiled(definition).save_pretrained(folder)
    corpus = jsonl(tmp_path / "c.jsonl", [{"text": "a"}, {"text": "\né 123\x1b[2J"}])
    done = run("diff", *names, corpus)
    assert done.returncode == 1 and b"\x1b" not in done.stdout
    assert b"c.jsonl, document 1, line 2, column 3" in done.stdout and b"pattern:" in done.stdout
    listed = output("encode", "-t", names[0], corpus, "--field", "text", "--json").splitlines()
    assert json.loads(listed[1])["source"].endswith("c.jsonl document 1")
    done = run("diff", *names, "--text", "a", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"same": True})
    assert "no text to compare on" in error("diff", *names, "--text", "")
    assert "are for files" in error("diff", *names, "--text", "{}", "--read-as", "jsonl")
