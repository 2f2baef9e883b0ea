"""encode, decode, count, split, inspect and compile."""

import base64
import codecs
import json
import os
import random
from pathlib import Path

import pytest

import lexel
from lexel.cli._tokens import quoted
from lexel.tokenizer import runtime_of
from tests.cli.program import error, on_terminal, output, run

HELLO = b"9906 11 1917 0\n"
PROSE = "Le renard 🦊 a compté.\r\n\r\n狐狸数星星。 [bold]x[/bold] \n\n" * 20


@pytest.fixture(scope="module")
def compiled(smollm3, tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "tokenizer.bin"
    runtime_of(smollm3).compiled.save(path)
    return path


@pytest.fixture(autouse=True)
def surroundings(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("LEXEL_TOKENIZER", str(compiled))
    monkeypatch.chdir(tmp_path)


def files(**contents):
    for name, data in contents.items():
        Path(name).write_bytes(data)
    return list(contents)


def records(data):
    return [json.loads(line) for line in data.splitlines()]


def test_encode_gives_a_line_for_each_input():
    assert output("encode", "--text", "Hello, world!") == HELLO
    names = files(a=b"Hello", empty=b"")
    done = run("encode", *names, "-", stdin=b"Hello, world!")
    assert (done.returncode, done.stdout) == (0, b"9906\n\n" + HELLO)
    assert b"1 of the files gave no document" in done.stderr


def test_a_byte_order_mark_names_the_encoding_and_is_dropped():
    codings = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    names = files(**{coding: "\ufeffHello, world!".encode(coding) for coding in codings})
    assert output("encode", *names) == HELLO * 5


def test_text_round_trips_across_block_boundaries(smollm3_reference):
    text = PROSE * 900  # over a megabyte, and more ids than are printed at a time
    ids = output("encode", stdin=text.encode())
    assert list(map(int, ids.split())) == smollm3_reference.encode(PROSE).ids * 900
    assert output("decode", stdin=ids) == text.encode()


def test_raw_round_trips_any_bytes():
    data = codecs.BOM_UTF16_LE + random.Random(0).randbytes(2001)
    assert output("decode", stdin=output("encode", "--raw", stdin=data)) == data


def test_what_is_not_utf8_gets_a_warning_and_keeps_its_bytes(smollm3):
    contents = {"latin": b"ok\ncaf\xe9", "unmarked": "Hi".encode("utf-16-le")}
    done = run("encode", *files(**contents))
    rows = [list(map(int, line.split())) for line in done.stdout.splitlines()]
    assert list(map(smollm3.decode_bytes, rows)) == list(contents.values())
    first, second = done.stderr.decode().splitlines()
    assert first.startswith("warning: latin line 2: byte 0xE9 is not UTF-8")
    assert second.startswith("warning: unmarked line 1: byte 0x00")


def test_plain_and_max_tokens(smollm3):
    text = "a<|im_end|>b"
    assert output("encode", "--text", text, "--max-tokens", 2) == b"64 128012\n"
    plain = smollm3.encode(text, plain=True)
    assert output("encode", "--text", text, "--plain").split() == [b"%d" % id for id in plain]
    assert output("count", "--text", text, "--plain") == b"%d\n" % len(plain)


def test_special_tokens_can_be_left_out_both_ways():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    framed = Tokenizer(models.BPE({token: id for id, token in enumerate(alphabet)}, []))
    framed.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    framed.decoder = decoders.ByteLevel()
    framed.add_special_tokens(["<s>"])
    framed.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    framed.save("framed.json")
    assert output("encode", "-t", "framed.json", stdin=b"a") == b"256 64\n"
    assert output("encode", "-t", "framed.json", "--no-special-tokens", stdin=b"a") == b"64\n"
    assert output("count", "-t", "framed.json", "--no-special-tokens", stdin=b"a") == b"1\n"
    assert output("decode", "-t", "framed.json", "--skip-special-tokens", 256, 64) == b"a"


def test_the_table_of_tokens():
    assert output("encode", "--show-ids", "--text", "Hello\n").decode().splitlines() == [
        "    id  token",
        '  9906  "Hello"',
        r'   198  "\n"',
    ]


def test_the_table_is_coloured_on_a_terminal_and_its_tokens_are_inert():
    arguments = ("encode", "--show-domains", "--text", "Hello\x1b<|im_end|>")
    shown = on_terminal(*arguments)
    assert '  9906  \x1b[32mtext     "Hello"\x1b[0m' in shown
    assert r'byte     "\x1b"' in shown
    assert 'special  "<|im_end|>"' in shown
    assert "\x1b" not in on_terminal(*arguments, NO_COLOR="1").partition("\n")[2]


def test_a_quoted_token_is_unambiguous():
    assert quoted('é "\\\x85\xa0\U000e0001'.encode()) == r'"é \"\\\u0085\u00a0\U000e0001"'
    assert quoted(b"\x85\xf0\x9f\x00") == r'"\x85\xf0\x9f\x00"'


def test_json_has_what_the_table_has_and_decodes():
    data = output("encode", "--json", "--show-domains", *files(a=b"Hello", b=b"!"))
    assert records(data) == [
        {"source": "a", "count": 1, "ids": [9906], "tokens": ["Hello"], "domains": ["text"]},
        {"source": "b", "count": 1, "ids": [0], "tokens": ["!"], "domains": ["byte"]},
    ]
    assert output("decode", stdin=data) == b"Hello!"


def test_decode_takes_ids_as_people_write_them():
    assert output("decode", "[9906,", "11]", 1917, 0) == b"Hello, world!"
    pretty = json.dumps({"ids": [9906, 0]}, indent=2).encode()
    names = files(a=b"[9906, 0]", b="9906\r\n\r\n0\r\n".encode("utf-16"), c=pretty, d=b"")
    assert output("decode", *names) == b"Hello!" * 3


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        ([13347, 128256], b"", "128256"),
        ([-100], b"", "-100"),
        ([], b"1 2\n3 4.0", 'standard input line 2: "4.0" is not a token id'),
        ([], b"9" * 5000, '"9999'),
        ([], b'{"text": "a"}', 'no list called "ids"'),
    ],
    ids=["large", "negative", "fraction", "huge", "record"],
)
def test_decode_names_a_bad_id(arguments, stdin, words):
    assert words in error("decode", *arguments, stdin=stdin)


def test_decode_sends_no_escape_to_a_terminal(smollm3):
    shown = on_terminal("decode", *smollm3.encode(b"\x1b[2J\xff"), TERM="dumb")
    assert shown.endswith("\n\\x1b[2J\\xff\n")


def test_count():
    names = files(a=b"Hello, world!", b=b" a" * 10)
    assert output("count", *names) == b" 4 a\n10 b\n14 total\n"
    assert records(output("count", "--json", "a")) == [{"source": "a", "count": 4}]


def test_bad_inputs_are_refused_before_any_output():
    files(a=b"Hello", huge=b"")
    os.truncate("huge", 2**30 + 1)
    assert "cannot read gone" in error("encode", "a", "gone")
    assert "not both" in error("encode", "a", "--text", "b")
    assert "larger than the limit" in error("count", "huge")


def test_split_gives_chunks_that_fit_and_join(smollm3):
    chunks = records(output("split", "--max-tokens", 40, "--json", stdin=PROSE.encode("utf-16")))
    assert "".join(chunk["text"] for chunk in chunks) == PROSE
    assert all(chunk["count"] == smollm3.count(chunk["text"]) <= 40 for chunk in chunks)


def test_split_for_people_with_overlap(smollm3):
    text = "one two three four five six"
    shown = output("split", "--max-tokens", 4, "--overlap", 2, "--text", text).decode().splitlines()
    assert shown[0].startswith("--- chunk 1 of ")
    assert shown[1::2] == smollm3.split(text, 4, overlap=2)


def test_inspect(smollm3, compiled):
    assert json.loads(output("inspect", "--json"))["fingerprint"] == smollm3.fingerprint
    lines = output("inspect", compiled).decode().splitlines()
    assert ["fingerprint", smollm3.fingerprint] in [line.split() for line in lines]


def test_compile_supplies_what_a_file_lacks():
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab"]
    lines = [b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)]
    Path("r.tiktoken").write_bytes(b"".join(lines))
    assert "lexel compile r.tiktoken --pattern" in error("count", "-t", "r.tiktoken")
    options = ["--pattern", r"\S+|\s+", "--special-token", "<a=b>=257", "--out", "new/r.bin"]
    done = run("compile", "r.tiktoken", *options)
    assert done.stderr.startswith(b"wrote new/r.bin from r.tiktoken: 258 tokens")
    assert lexel.load("new/r.bin").encode("ab <a=b>") == [256, 32, 257]


def test_compile_overwrites_no_other_kind_of_file():
    Path("tokenizer.json").write_text("precious")
    assert "ends in .bin" in error("compile", "--out", "tokenizer.json")
    assert Path("tokenizer.json").read_text() == "precious"
