import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import random
import zipfile
import zlib

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexel import LexelError
from lexel.corpus.engines import LocalEngine
from lexel.corpus.read import csv as csv_reader
from lexel.corpus.read import lines, plain_text
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import scan
from lexel.errors import with_option_names
from tests.corpus.samples import TEXTS, jsonl, prose, read, saved
from tests.rounds import rounds

DOCUMENTS = [*TEXTS, *prose(150), "long " * 2000]
LINES = [" ".join(document.split()) for document in DOCUMENTS]


def as_csv(texts, **dialect):
    file = io.StringIO()
    rows = [("id", "text", "note"), *((n, text, "x") for n, text in enumerate(texts))]
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue().encode()


def as_parquet(column, name="text", **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": range(len(column)), name: column}), file, **options)
    return file.getvalue()


def as_arrow(column, open_writer=pa.ipc.new_stream):
    file, table = io.BytesIO(), pa.table({"id": range(len(column)), "text": column})
    with open_writer(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)
    return file.getvalue()


def as_array(texts, **options):
    records = [{"id": n, "role": "author", "text": text} for n, text in enumerate(texts)]
    return json.dumps(records, ensure_ascii=False, **options).encode()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def with_long_window(data):
    """As `zstd --long=31` packs a pipe: the header has no size, and asks for 2 GiB."""
    header, stored = b"\x28\xb5\x2f\xfd\0" + bytes([31 - 10 << 3]), len(data) << 3 | 1
    return header + stored.to_bytes(3, "little") + data


SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\3\0\0\0abc"
CLEAN = {
    "a.jsonl": (jsonl(DOCUMENTS), None, DOCUMENTS),
    "a.json": (as_array(DOCUMENTS, indent=2), None, DOCUMENTS),
    "array.jsonl": (as_array(DOCUMENTS), None, DOCUMENTS),
    "a.csv": (as_csv(DOCUMENTS), None, DOCUMENTS),
    "lines.txt": ("\n".join([*LINES, ""]).encode(), "lines", LINES),
    "whole.txt": ("\n".join(DOCUMENTS).encode(), None, ["\n".join(DOCUMENTS)]),
}
SAVINGS = {
    "clean": ("", lambda data: data),
    "BOM": ("", lambda data: b"\xef\xbb\xbf" + data),
    "CRLF": ("", lambda data: data.replace(b"\n", b"\r\n")),
    "no last newline": ("", lambda data: data.removesuffix(b"\n")),
    "UTF-16": ("", lambda data: data.decode().encode("utf-16")),
    "UTF-16 BE, CRLF": (
        "",
        lambda d: f"\ufeff{d.decode()}".replace("\n", "\r\n").encode("utf-16be"),
    ),
    "UTF-32": ("", lambda data: data.decode().encode("utf-32")),
    "gzip": (".gz", gzip.compress),
    "gzip in members": (".gz", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])),
    "zlib named as gzip": (".gz", zlib.compress),
    "zstd in frames": (".zst", lambda data: zstd(data[:99]) + zstd(data[99:])),
    "zstd --long=31, among other frames": (
        ".zst",
        lambda d: SKIPPABLE_FRAME.join([b"", zstd(d[:99]), with_long_window(d[99:]), b""]),
    ),
    "xz": (".xz", lzma.compress),
    "xz streams": (
        ".xz",
        lambda data: lzma.compress(data[:99]) + bytes(4) + lzma.compress(data[99:]),
    ),
    "bz2 of UTF-16": (".bz2", lambda data: bz2.compress(data.decode().encode("utf-16"))),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", CLEAN)
def test_a_file_reads_alike_however_it_was_saved_and_cut(tmp_path, name, saving):
    data, read_as, expected = CLEAN[name]
    suffix, save = SAVINGS[saving]
    path = saved(tmp_path / (name + suffix).upper(), save(data))
    for unit_bytes in (61, 1000, 1 << 20):
        assert read(path, read_as=read_as, unit_bytes=unit_bytes) == (expected, [])


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("unit_bytes", [1, 7, 40, 1 << 20])
def test_bad_records_are_named_by_line(tmp_path, suffix, unit_bytes):
    rows = [b"", b'{"text": "a"}', b" \r", b'{"text": "cut', b'{"id": 1, "body": "b"}', b"[1]"]
    rows += [
        b'{"text": null}',
        b'{"text": "\xff"}',
        b'{"text": "b"} {"text": "c"}',
        b'{"text": ""}',
    ]
    data = b"\n".join(rows)
    path = saved(tmp_path / f"notes.jsonl{suffix}", gzip.compress(data) if suffix else data)
    assert read(path, skip_bad=True, unit_bytes=unit_bytes, engine=LocalEngine(3)) == (
        ["a", ""],
        [
            (4, "not valid JSON (Unterminated string starting at column 10)"),
            (5, 'no field "text" (the fields are "id" and "body"); try --field body'),
            (6, "not a JSON object; JSON Lines has one object on each line"),
            (7, 'field "text" holds null, not text'),
            (8, "not UTF-8 text; save the file as UTF-8"),
            (9, "not valid JSON (JSON Lines has one whole object on each line)"),
        ],
    )
    with pytest.raises(LexelError, match=rf"notes\.jsonl{suffix} line 4: not valid JSON"):
        read(path, unit_bytes=unit_bytes, engine=LocalEngine(3))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_line_past_the_limit_is_a_bad_record(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 500)
    data = jsonl(["a", "x" * 200_000, "b"]) + b"?"
    path = saved(tmp_path / f"a.jsonl{suffix}", gzip.compress(data) if suffix else data)
    texts, bad = read(path, skip_bad=True, unit_bytes=100)
    assert texts == ["a", "b"]
    assert [line for line, _ in bad] == [2, 4]
    assert "longer than the limit" in bad[0][1]


@pytest.mark.parametrize(
    "data",
    [
        as_csv(TEXTS, delimiter=";"),
        as_csv(TEXTS, delimiter="\t"),
        as_csv(TEXTS, lineterminator="\r\n"),
        as_csv(TEXTS, quoting=csv.QUOTE_ALL),
        as_csv(TEXTS, lineterminator="\n\n"),
        as_csv(TEXTS, lineterminator="\n\v\n \n").replace(b"\n\v\n \n", b"\n,,\n \n"),
        as_csv(TEXTS).replace(b"\n", b"\r"),
        as_csv(TEXTS, lineterminator="\r", quoting=csv.QUOTE_ALL),
        as_csv(TEXTS).replace(b"id,text", b"ID, Text ", 1),
        b"sep=;\n" + as_csv(TEXTS, delimiter=";"),
        b"Reviews, March 2024\n" + as_csv(TEXTS),
        b"\nMy export,,\n\n" + as_csv(TEXTS),
    ],
)
def test_csv_as_spreadsheets_write_it(tmp_path, data):
    assert read(saved(tmp_path / "a.csv", data)) == (TEXTS, [])


def test_csv_equals_the_standard_library(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_reader, "HEAD_BYTES", 30)
    rng = random.Random(2)
    pieces = ["a", '"', ",", "\n", "\r\n", " ", "\xe9", "\ufeff", "NULL"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(9))) for _ in range(400)]
    for unit_bytes in (10, 300):
        assert read(saved(tmp_path / "a.csv", as_csv(texts)), unit_bytes=unit_bytes) == (texts, [])


def test_a_csv_cell_may_start_with_a_byte_order_mark(tmp_path):
    path = saved(tmp_path / "a.csv", 'text\n\ufeffa\n5" disk\n'.encode())
    assert read(path) == (["\ufeffa", '5" disk'], [])


def test_bad_csv_records_are_named_by_line(tmp_path):
    data = b'id,text\n1,"two\nlines"\n\n2,\xff\n3,a,b\n4,"a"b\n5,fine\n6,"never closed\n7,last\n'
    texts, bad = read(saved(tmp_path / "a.csv", data), skip_bad=True)
    assert texts == ["two\nlines", "fine", "last"]
    assert [line for line, _ in bad] == [5, 6, 7, 9]
    assert bad[1][1] == "the header has 2 fields, but this record has 3"


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), "dictionary"])
@pytest.mark.parametrize("group", [7, 10_000])
def test_parquet(tmp_path, kind, group):
    column = pa.array(DOCUMENTS)
    column = column.dictionary_encode() if kind == "dictionary" else column.cast(kind)
    path = saved(tmp_path / "A.PARQUET", as_parquet(column, row_group_size=group))
    for unit_bytes in (500, 1 << 20):
        assert read(path, unit_bytes=unit_bytes) == (DOCUMENTS, [])


def test_bad_parquet_records_are_named_by_row(tmp_path):
    column = pa.array([b"a", b"b", None, b"\xff", b"c"]).view(pa.string())
    path = saved(tmp_path / "a.parquet", as_parquet(column, row_group_size=2))
    texts, bad = read(path, skip_bad=True)
    assert (texts, [row for row, _ in bad]) == (["a", "b", "c"], [3, 4])
    with pytest.raises(LexelError, match='parquet row 3: field "text" holds null'):
        read(path)


@pytest.mark.parametrize("open_writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow(tmp_path, open_writer):
    path = saved(tmp_path / "A.ARROW", as_arrow([*DOCUMENTS, None], open_writer))
    for unit_bytes in (500, 1 << 20):
        texts, bad = read(path, unit_bytes=unit_bytes, skip_bad=True)
        assert (texts, [row for row, _ in bad]) == (DOCUMENTS, [len(DOCUMENTS) + 1])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_json_objects_may_be_spread_over_lines(tmp_path, end):
    text = "\n".join(json.dumps({"text": text}, indent=2) for text in TEXTS).replace("\n", end)
    for unit_bytes in (20, 1 << 20):
        assert read(saved(tmp_path / "a.json", text.encode()), unit_bytes=unit_bytes) == (TEXTS, [])


def test_a_zip_archive_is_a_folder(tmp_path):
    files = {"in/a.jsonl": jsonl(DOCUMENTS), "in/b.csv.gz": gzip.compress(as_csv(DOCUMENTS))}
    files |= {"in/c.parquet": as_parquet(DOCUMENTS, row_group_size=20), "README.md": b"About"}
    files |= {"in/d.json": as_array(DOCUMENTS), "__MACOSX/in/a.jsonl": b"\0", "in/.e.txt": b"x"}
    path = saved(tmp_path / "DATA.ZIP", zipped(files))
    fsspec.filesystem("memory").pipe(url := f"memory://{tmp_path.name}/a.zip", path.read_bytes())
    for inputs in (path, tmp_path, url):
        assert read(inputs, unit_bytes=1000, engine=LocalEngine(3)) == (DOCUMENTS * 4, [])
    with pytest.raises(LexelError, match=r"b\.zip/a\.jsonl line 2: not valid JSON"):
        read(saved(tmp_path / "b.zip", zipped({"a.jsonl": jsonl(["a"]) + b"bad"})))


def test_records_are_known_by_their_content(tmp_path):
    files = {"part-0.gz": gzip.compress(jsonl(TEXTS)), "part-1": as_parquet(TEXTS)}
    files |= {"part-2": as_arrow(TEXTS), "part-3.dat": as_array(TEXTS, indent=1)}
    files |= {"part-4.zst": zstd(as_csv(TEXTS)), "part-5": as_csv(TEXTS, delimiter="\t")}
    for name, data in files.items():
        assert read(saved(tmp_path / name, data)) == (TEXTS, [])
    assert read(tmp_path) == (TEXTS * 6, [])
    for text in ("[1] A note.", "{ braces }", "PAR1 is a word", "Hi, you\nWell, no", "a,b\nc"):
        assert read(saved(tmp_path / "notes", text.encode())) == ([text], [])


def test_nothing_is_read_twice_or_not_at_all_in_silence(tmp_path, caplog):
    path, empty = saved(tmp_path / "a.jsonl", jsonl(["a"])), saved(tmp_path / "b.json", b"[]")
    assert read([path, empty, path]) == (["a", "a"], [])
    repeated, passed_over = caplog.messages
    assert "a.jsonl' more than once" in repeated
    assert "gave no document" in passed_over and "b.json" in passed_over


def test_a_long_text_file_is_cut_between_paragraphs(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "MAX_DOCUMENT_BYTES", 400)
    monkeypatch.setattr(plain_text, "PIECE_BYTES", 100)
    assert read(saved(tmp_path / "a.txt", b"short\r\n" * 60))[0] == ["short\n" * 60]
    data = "".join(f"paragraph {n}\nof two lines\n\n" for n in range(50)) + "\u4e16" * 200
    texts, _ = read(saved(tmp_path / "a.txt", data.encode()))
    assert "".join(texts) == data
    assert all(len(piece.encode()) <= 100 for piece in texts)
    assert all(piece.endswith("\n\n") for piece in texts[:15])
    assert read(saved(tmp_path / "b.txt", data.replace("\n", "\r\n").encode()))[0] == texts


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl.gz", gzip.compress(jsonl(DOCUMENTS))[:-99], "cut short, damaged or not gzip"),
        ("a.jsonl.zst", zstd(jsonl(DOCUMENTS))[:-9], "cut short, damaged or not zstd"),
        ("a.jsonl.zst", zstd(jsonl(TEXTS)) + b"damaged, by far", "damaged or not zstd"),
        ("a.jsonl.zst", with_long_window(jsonl(TEXTS))[:-9], "cut short, damaged or not zstd"),
        ("a.jsonl.gz", jsonl(TEXTS), "not gzip"),
        ("a.jsonl.gz", gzip.compress(jsonl(TEXTS))[:-8] + bytes(8), "damaged or not gzip"),
        ("a.jsonl.gz", gzip.compress(jsonl(TEXTS))[:10] + b"\xff" * 99, "damaged or not gzip"),
        ("a.jsonl.gz", gzip.compress(jsonl(TEXTS)) + b"more", "damaged or not gzip"),
        ("a.jsonl", jsonl(TEXTS).decode().encode("utf-16")[:-1], "not UTF-16 text"),
        ("a.jsonl", jsonl(TEXTS).decode().encode("utf-16le"), "line 1: .*UTF-16 without"),
        ("a.jsonl", jsonl(TEXTS).replace(b"\n", b"\r"), "line 1: .*lines end in CR alone"),
        ("a.json", b'[\n{"text": "a"},\n7]', "line 3: item 2: holds a number"),
        ("a.json", b'[\n{"text": "a"}\n', "line 3: .*the array is cut short"),
        ("a.json", b'[\n{"text": "a"}\n{}]', "line 3: .*a comma is missing"),
        ("a.json", b'[\n{"text": "a"},\n{"text": "\xe9"}]', "line 3: not UTF-8"),
        ("a.jsonl.gz", b"", "empty, as a failed download"),
        ("a.txt.zst", b"", "empty, as a failed download"),
        ("a.jsonl.xz", lzma.compress(jsonl(DOCUMENTS)) + b"damaged, by far", "damaged or not xz"),
        ("a.jsonl.xz", lzma.compress(jsonl(DOCUMENTS))[:-99], "cut short, damaged or not xz"),
        ("a.zip", zipped({"a.jsonl": jsonl(TEXTS)})[:-30], "cut short, damaged or not zip"),
        ("a.arrow", as_arrow(TEXTS)[:-20], "not sound Arrow"),
        ("a.jsonl", b'{"messages": []}', "try --chat"),
        ("a.txt", b"fine\ncaf\xe9\n", "line 2: not UTF-8"),
        ("a.bin", b"\x7fELF\0", "line 1: a NUL byte"),
        ("a.csv", b"id,body\n1,text\n", 'no field "text" .the fields are "id" and "body"'),
        ("a.csv", b"id, text\n1, a\n", "a space follows each separator"),
        ("a.csv", b"text,text\n1,2\n", 'two columns are named "text"'),
        ("a.parquet", as_parquet(TEXTS)[:-20], "not sound Parquet"),
        ("a.parquet", as_parquet([1, 2]), "row 1: .*holds a number"),
        ("a.parquet", as_parquet([["a"]]), "row 1: .*holds a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, data, message):
    with pytest.raises(LexelError, match=f"{name}.*{message}"):
        read(saved(tmp_path / name, data))


def test_damaged_files_give_only_our_errors(tmp_path):
    rng = random.Random(3)
    seeds = {"a.parquet": as_parquet(TEXTS), "a.csv": as_csv(TEXTS), "a.txt.zst": zstd(b"ab" * 9)}
    seeds |= {"a.arrow": as_arrow(TEXTS), "a.zip": zipped({"a.json": as_array(TEXTS)})}
    refused = 0
    for n, (name, data) in enumerate([*seeds.items()] * rounds(150)):
        at = rng.randrange(len(data))
        path = saved(tmp_path / f"{n}{name}", data[:at] + rng.randbytes(2) + data[at + 2 :])
        try:
            read(path)
        except LexelError:
            refused += 1
    assert refused > 100


def test_folders_and_globs_are_sorted_and_arguments_are_not(tmp_path, caplog):
    for name in ("b/2.jsonl", "b/10.jsonl", "a.jsonl", ".git/x.jsonl", "[x].jsonl"):
        saved(tmp_path / name, jsonl([name]))
    saved(tmp_path / "README.md", b"about")
    saved(tmp_path / "b/code.py", b"pass")
    everything = ["[x].jsonl", "a.jsonl", "b/10.jsonl", "b/2.jsonl"]
    assert read(tmp_path)[0] == read(f"{tmp_path}/**/*.jsonl")[0] == everything
    assert "left out 2 of the 6 files" in caplog.text
    named = [tmp_path / "b/code.py", tmp_path / "[x].jsonl", f"{tmp_path}/a.*"]
    assert read(named)[0] == ["pass", "[x].jsonl", "a.jsonl"]


def test_an_input_that_names_nothing_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    saved(tmp_path / "code/a.py", b"pass")
    for name, message in [("none", "no such"), ("*.gz", "no such"), ("pipe", "a pipe")]:
        with pytest.raises(LexelError, match=message):
            find_sources(tmp_path / name)
    with pytest.raises(LexelError, match="--read-as"):
        find_sources(tmp_path / "code")
    with pytest.raises(LexelError, match="cannot read nowhere://a"):
        find_sources("nowhere://a")
    with pytest.raises(TypeError):
        find_sources([7])


def test_remote_files(tmp_path):
    files = {"a.jsonl": jsonl(DOCUMENTS), "b.csv.gz": gzip.compress(as_csv(DOCUMENTS))}
    files["c.parquet"] = as_parquet(DOCUMENTS, row_group_size=20)
    url = f"memory://{tmp_path.name}"
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, data in files.items():
            fsspec.filesystem("memory").pipe(f"{url}/{name}", data)
            archive.writestr(name, data)
            saved(tmp_path / "plain" / name, data)
    for inputs in (url, f"{url}/*", f"zip://*::{tmp_path}/all.zip", f"file://{tmp_path}/plain"):
        assert read(inputs, unit_bytes=1000) == (DOCUMENTS * 3, [])
    with pytest.raises(LexelError, match="no such file"):
        read(f"{url}/d.jsonl")
    for suffix in ("gz", "zst", "bz2", "xz"):
        fsspec.filesystem("memory").pipe(f"{url}/e.jsonl.{suffix}", b"")
        with pytest.raises(LexelError, match="empty, as a failed download"):
            read(f"{url}/e.jsonl.{suffix}")


class Pickling:
    """An engine that passes work and results through pickles, as Ray does."""

    workers = 1

    def map(self, function, items):
        for item in items:
            work, item = pickle.loads(pickle.dumps((function, item)))
            yield pickle.loads(pickle.dumps(work(item)))


@pytest.mark.parametrize(
    ("name", "data", "option", "advice"),
    [
        ("a.jsonl", jsonl(["a"], "body"), "field", "try recipe.field = body"),
        ("a.jsonl", b'{"messages": []}', "chat", "try recipe.chat = true"),
        ("a.jsonl", b'{"text": []}', "chat", "try recipe.chat = true"),
        ("a.parquet", as_parquet(["a"], name="body"), "field", "try recipe.field = body"),
        ("a.py", b"pass", "read_as", "try recipe.read_as = text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_advice_from_a_worker_can_name_the_callers_options(tmp_path, name, data, option, advice):
    saved(tmp_path / name, data)
    with pytest.raises(LexelError, match=f"{name}.*; try --{option.replace('_', '-')}") as caught:
        list(scan(len, find_sources(tmp_path), engine=Pickling()))
    renamed = with_option_names(caught.value, **{option: f"recipe.{option} = {{}}"})
    assert str(renamed).endswith(advice)


NOTES = b'{"text": "one note"}\n' * 20 + b"bad\n" + b'{"text": "another"}\n' * 20
TABLE = b"id,text\n" + b'1,"a\nb"\n' * 9000 + b"bad\n" + b"2,c\n" * 9000


@pytest.mark.parametrize(
    ("name", "data", "unit_bytes", "positions"),
    [
        ("a.jsonl", NOTES, 300, [(1, 15), (2, 30), (3, 41)]),
        ("a.jsonl.gz", gzip.compress(NOTES), 300, [(1, 14), (2, 29), (3, 41)]),
        ("b.jsonl", NOTES.decode().encode("utf-16"), 300, [(1, 14), (2, 29), (3, 41)]),
        ("a.csv", TABLE, 30_000, [(1, 1), (2, 16383), (5, 23883), (6, 27002)]),
    ],
    ids=["jsonl", "gzip", "utf-16", "csv"],
)
def test_files_are_cut_where_released_checkpoints_expect(
    tmp_path, name, data, unit_bytes, positions
):
    sources = find_sources(saved(tmp_path / name, data))
    units = scan(len, sources, skip_bad=True, unit_bytes=unit_bytes)
    assert [(unit.position.parts, unit.position.lines) for unit in units] == positions


def test_a_scan_resumes_from_any_position(tmp_path):
    saved(tmp_path / "a.jsonl", jsonl(prose(30)) + b"bad\n")
    saved(tmp_path / "b.jsonl.gz", gzip.compress(jsonl(prose(30)) + b"bad\n"))
    saved(tmp_path / "c.csv", as_csv(prose(30)) + b"bad\n")
    saved(tmp_path / "d.parquet", as_parquet([*prose(30), None]))
    saved(tmp_path / "e.json", as_array([*prose(30), None], indent=1))
    saved(tmp_path / "f.zip", zipped({"a.arrow": as_arrow([*prose(30), None])}))
    saved(tmp_path / "g.txt", b"the end")
    sources = find_sources(tmp_path)

    def units(start):
        options = {"skip_bad": True, "unit_bytes": 500, "engine": Pickling()}
        return list(scan(pa.ChunkedArray.to_pylist, sources, start=start, **options))

    whole = units(None)
    assert whole[-1].bytes_done == sum(source.size for source in sources)
    assert sum(len(unit.bad) for unit in whole) == 6
    for number, unit in enumerate(whole):
        assert units(unit.position) == whole[number + 1 :]
