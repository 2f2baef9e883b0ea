"""CSV and TSV whose quotes, commas or first lines can be taken in two ways."""

import csv
import io
import random

import pytest

from lexel import LexelError
from tests.corpus.samples import TEXTS, prose, read, saved

STORY = ['"It was late.', "We left.", 'Then it rained."']


def unquoted(texts, row="{n}\t{text}\n"):
    rows = [("id", "text"), *enumerate(texts)]
    return "".join(row.format(n=n, text=text) for n, text in rows).encode()


def quoted(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"delimiter": "\t", "lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue().encode()


@pytest.mark.parametrize("row", ["{n}\t{text}\n", "{text}\t{n}\r\n", "r{n}\t{text}\tx\n"])
@pytest.mark.parametrize(
    "texts",
    [
        STORY,
        STORY[:2],
        ['"Hello," she said.'],
        ['"Hello."', "We left."],
        ['"Yes, sir."', 'a 5" disk'],
        ['"', "ditto", '"'],
        [*["No quote so far."] * 5000, *STORY],
    ],
    ids=lambda texts: texts[0],
)
def test_the_quotes_of_an_unquoted_tsv_are_text(tmp_path, row, texts):
    for unit_bytes in (3000, 1 << 20):
        path = saved(tmp_path / "a.tsv", unquoted(texts, row))
        assert read(path, unit_bytes=unit_bytes) == (texts, [])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_tsv_that_was_really_quoted(tmp_path, quoting):
    samples = [TEXTS, prose(40), STORY, ['"Hello."'], ["two\nlines"], ["a\tb"], ["", "a"]]
    for texts in samples:
        for rows in (enumerate(texts), ((n, text, n) for n, text in enumerate(texts))):
            first, *others = rows
            data = quoted([("id", "text", "x")[: len(first)], first, *others], quoting=quoting)
            assert read(saved(tmp_path / "a.tsv", data)) == (texts, [])


def test_quotes_that_only_some_writers_add(tmp_path):
    excel, every = b'id\ttext\n1\t"a, b"\n2\tc\n', b'id\ttext\n1\t"a"\n2\t"b"\n'
    assert read(saved(tmp_path / "a.tsv", excel))[0] == ["a, b", "c"]
    assert read(saved(tmp_path / "a.tsv", every))[0] == ["a", "b"]


def test_a_quoted_tsv_is_never_misread(tmp_path):
    rng, refused = random.Random(0), 0
    for n in range(200):
        pieces = ["a", "word ", '"', ",", "\n", "\t"]
        texts = ["".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(3)]
        path = saved(tmp_path / f"{n}.tsv", quoted([("id", "text"), *enumerate(texts)]))
        try:
            assert read(path) == (texts, [])
        except LexelError as error:
            assert "either one cell or several rows" in str(error)
            refused += 1
    assert refused < 5


@pytest.mark.parametrize(
    ("data", "one_cell", "rows"),
    [
        (unquoted(STORY, "{text}\n"), ["\n".join(STORY).strip('"')], STORY),
        (b'id\ttext\n1\t"if a:\n\tpass"\n', ["if a:\n\tpass"], ['"if a:', 'pass"']),
    ],
)
def test_a_tsv_that_reads_both_ways_needs_an_option(tmp_path, data, one_cell, rows):
    path = saved(tmp_path / "a.tsv", data)
    with pytest.raises(LexelError, match=r"one cell or several rows.*try --read-as unquoted"):
        read(path, skip_bad=True)
    assert read(path, read_as="quoted") == (one_cell, [])
    assert read(path, read_as="unquoted") == (rows, [])


def test_a_stray_quote_in_csv_names_the_option(tmp_path):
    path = saved(tmp_path / "a.csv", b'id,text\n1,"Hi" she said\n')
    with pytest.raises(LexelError, match=r"line 2: .*try --read-as unquoted"):
        read(path)
    assert read(path, read_as="unquoted") == (['"Hi" she said'], [])


@pytest.mark.parametrize(
    "title", ["", "Reviews, March 2024\n", "My reviews\n", "Reviews\n\n", "sep=,\n"]
)
def test_one_column_may_hold_any_delimiter(tmp_path, title):
    texts = ["Hello, world", "Well, text", "a;b|c\td", "1,5"]
    for data in (unquoted(texts, "{text}\r\n"), quoted(zip(["text", *texts]), delimiter=",")):
        assert read(saved(tmp_path / "a.csv", title.encode() + data)) == (texts, [])


def test_one_column_with_quotes(tmp_path):
    for texts in (TEXTS, ["two\nlines", "a, b"]):
        data = quoted(zip(["text", *texts]), delimiter=";")
        assert read(saved(tmp_path / "a.csv", data)) == (texts, [])
    texts = ['"Hello," she said.', "We left, then."]
    assert read(saved(tmp_path / "a.csv", unquoted(texts, "{text}\n"))) == (texts, [])


@pytest.mark.parametrize(
    "title", ["Text", "Text,,", "Text, March 2024", "Reviews, 2024", "Reviews,May 2024", "By,Ann"]
)
def test_a_title_is_no_header(tmp_path, title):
    path = saved(tmp_path / "a.csv", f"{title}\n".encode() + unquoted("ab", "{n},{text},x\n"))
    assert read(path) == (["a", "b"], [])


def test_a_record_is_no_header(tmp_path):
    with pytest.raises(LexelError, match='the only field is "kind"'):
        read(saved(tmp_path / "a.csv", b"kind\nsound, or image\ntext\nfilm\n"))
