"""The kernel's JSON Lines reader must equal Python's `json` on any bytes."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexel import _jsonl
from lexel.corpus.read.jsonl import parse_jsonl, parse_slowly
from lexel.corpus.read.parts import as_array
from tests.corpus.samples import TEXTS, jsonl
from tests.rounds import rounds

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["text", "a"]), inner),
    max_leaves=6,
)
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \t\r\n\x00\x1f\x7f-+.0eE9u\x80\xbf\xc2\xe0\xf4\xff'),
    *(b"\\u", b"\\ud83e", b"\\udd8a", b"\\u0000", b"\\u00E9", b"\\/", b"\\x", b"NaN", b"null"),
    *(b"\xc0\x80", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80"),
    *(b"\xef\xbb\xbf", b'"text":"again",', b'"t\\u0065xt":1,', b"\x0c"),
]


def outcome(parse, data):
    records = parse(data, "text")
    documents = as_array(records.documents)
    documents.validate(full=True)
    return documents.to_pylist(), records.lines, [(n, str(error)) for n, error in records.faults]


def passed_over(data):
    return _jsonl.extract(data, b"text", memoryview(bytearray(len(data) + _jsonl.SLACK)))[2]


@given(st.text(), VALUES, st.booleans())
def test_any_record_gives_its_text(text, other, escaped):
    line = json.dumps({"meta": other, "text": text, "z": other}, ensure_ascii=escaped).encode()
    assert outcome(parse_jsonl, line) == ([text], 1, [])


def test_damaged_lines_are_judged_as_python_judges_them():
    rng = random.Random(1)
    nested = b'{"a":[-1.5e+3,{"text":true},[],{},0],"text":"\\ud83e\\udd8a\xf0\x9f\xa6\x8a"}'
    seeds = [*jsonl(TEXTS).splitlines(), nested]
    for _ in range(rounds(5000)):
        lines = []
        for line in rng.choices(seeds, k=4):
            for _ in range(rng.randrange(3)):
                at = rng.randrange(len(line) + 1)
                line = line[:at] + rng.choice([b"", *SPLINTERS]) + line[at + rng.randrange(3) :]
            lines.append(line)
        data = b"\n".join(lines)[: rng.choice([None, -1, -2, -5])]
        assert outcome(parse_jsonl, data) == outcome(parse_slowly, data), data


def test_the_kernel_reads_every_character_itself():
    text = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    data = jsonl([text, text])
    assert passed_over(data) == []
    assert outcome(parse_jsonl, data) == ([text, text], 2, [])


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (rb'{"text": "a\ud800b"}', "a\ufffdb"),
        (b'{"text": "first", "text": "last"}', "last"),
        (b'{"score": NaN, "text": "x"}', "x"),
        (b'\xef\xbb\xbf{"text": "x"}', "x"),
        (b'{"a": ' + b"[" * 100 + b"]" * 100 + b', "text": "x"}', "x"),
    ],
)
def test_an_unusual_line_keeps_its_place(line, text):
    data = b'{"text": "before"}\n' + line + b'\n{"text": "after"}\n'
    assert len(passed_over(data)) == 1
    assert outcome(parse_jsonl, data) == (["before", text, "after"], 3, [])


def test_endless_nesting_is_a_bad_record():
    _, _, bad = outcome(parse_jsonl, b'{"text": "x", "a": ' + b"[" * 1_000_000)
    assert bad == [(0, "the JSON is nested too deeply or has a huge number")]
