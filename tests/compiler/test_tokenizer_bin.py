import json
import random
import struct
import zlib
from contextlib import suppress

import pytest

import lexel
from lexel import _kernel
from lexel.compiler.tokenizer_bin import CompiledTokenizer, pack
from lexel.definition import AddedToken, PostProcessor, Settings, UnicodeForm
from lexel.tokenizer import runtime_of
from tests.material import ROOT
from tests.native.small import byte_level, compiled
from tests.native.test_cuts import CONTENTS, any_kind, random_definition
from tests.native.test_phrases import with_phrases
from tests.random_text import random_bytes
from tests.rounds import rounds

TEXT, IDS = "ab<m>e\u0301", [1, 256, 257, 195, 169]


@pytest.fixture(scope="module")
def tok():
    rules = {"added": (AddedToken(257, "<m>"),), "normalizers": (UnicodeForm("NFC"),)}
    definition = byte_level([("a", "b")], post_processor=PostProcessor((1,)), **rules)
    return compiled(type(definition)(definition.model, definition.rules, Settings({"eos": 257})))


@pytest.fixture
def load(tmp_path):
    def load(content, name="tokenizer.bin"):
        (tmp_path / name).write_bytes(content)
        return lexel.load(tmp_path / name)

    return load


def sections(tok):
    image = runtime_of(tok).compiled
    return [{k: bytes(v) for k, v in part.items()} for part in (image._permanent, image.tables)]


def test_it_is_known_by_its_content(tok, load):
    for name in ("tokenizer.bin", "TOKENIZER.BIN", "vocabulary"):
        assert load(runtime_of(tok).compiled.data[:], name).encode(TEXT) == IDS


def test_another_kernels_tables_are_rebuilt(tok, load):
    permanent, _ = sections(tok)
    loaded = load(pack(permanent, {"words": b"of another kind"}, layout=_kernel.LAYOUT + 1))
    assert (loaded.encode(TEXT), loaded.fingerprint) == (IDS, tok.fingerprint)
    assert runtime_of(loaded).definition == runtime_of(tok).definition


@pytest.mark.parametrize("name", ["lexel-52k", "lexel-52k-v2"])
def test_the_built_in_tables_are_current(name):
    """If this fails, run `make restamp`."""
    shipped = CompiledTokenizer.open(str(ROOT / f"src/lexel/data/{name}.bin"))
    assert shipped.tables == CompiledTokenizer.compile(shipped.definition, name).tables


def test_a_stored_file_of_version_1():
    tok = lexel.load(ROOT / "tests/stored/tokenizer-v1.bin")
    wanted = json.loads((ROOT / "tests/stored/tokenizer-v1.json").read_bytes())
    assert (tok.fingerprint, tok.encode(wanted["text"])) == (wanted["fingerprint"], wanted["ids"])
    assert (tok.eos_id, tok.max_length, tok.domain_of(256)) == (260, 99, "english")


def test_a_newer_version_is_refused(tok, load):
    content = bytearray(runtime_of(tok).compiled.data)
    struct.pack_into("<I", content, 8, 2)
    with pytest.raises(lexel.LexelError, match="newer Lexel"):
        load(content)


def test_a_file_cut_short_or_lengthened(tok, load):
    content = runtime_of(tok).compiled.data[:]
    sizes = [0, 1, 8, 19, 20, 100, 3000, len(content) // 2, len(content) - 1]
    for damaged in [*(content[:size] for size in sizes), content + b"\n"]:
        with pytest.raises(lexel.LexelError, match=r"tokenizer\.bin") as raised:
            load(damaged)
        assert "\n" not in str(raised.value)


def test_a_flipped_bit_never_gives_wrong_ids(tok, load):
    rng, refused = random.Random(0), 0
    for _ in range(rounds(300)):
        content = bytearray(runtime_of(tok).compiled.data)
        content[rng.randrange(rng.choice([2000, 5000, len(content)]))] ^= 1 << rng.randrange(8)
        try:
            loaded = load(content)
        except lexel.LexelError:
            refused += 1
        else:  # the bit was in the padding
            assert sections(loaded) == sections(tok)
    assert refused > rounds(250)


def use(tok, rng):
    texts = [random_bytes(rng, 60, [*CONTENTS, " of the"]), b"ab" * 200, b" " * 300]
    for text in [*texts, texts[0].decode(errors="replace")]:
        for call in (tok.encode, tok.encode_with_offsets, tok.encode_fast):
            with suppress(lexel.LexelError):
                call(text, plain=rng.random() < 0.5, max_tokens=rng.choice([None, 9]))
    with suppress(lexel.LexelError):
        tok.vocabulary(), tok.decode(range(tok.vocab_size)), tok.markers


def scrambled(rng, table):
    data = bytearray(table)
    match rng.randrange(5):
        case 0:
            return rng.randbytes(len(data))
        case 1:
            return rng.choice([b"\0", b"\xff", b"\x07"]) * len(data)
        case 2:
            return table[: rng.randrange(len(data) + 1)]
    for _ in range(1 + len(data) // rng.choice([16, 4096]) if data else 0):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 4, 255, rng.randrange(256)])
    return bytes(data)


@pytest.mark.parametrize("seed", range(rounds(10)))
def test_wrong_tables_with_right_checksums_do_no_harm(seed, tmp_path):
    rng, opened = random.Random(seed), 0
    tok = compiled(random_definition(rng) if seed % 4 else with_phrases([" of the", "a b"]))
    if seed % 5 > 1:
        tok, _ = any_kind(seed, tmp_path)
    permanent, tables = sections(tok)
    bundles = ["normalizers", "stages", *sorted(tables.keys() & {"unigram", "wordpiece"})]
    for name in [*tables] * 3 + bundles * 20:
        wrong = {key: scrambled(rng, tables[key]) for key in (name, rng.choice([*tables]))}
        with suppress(lexel.LexelError):
            use(
                lexel.Tokenizer(
                    CompiledTokenizer.from_bytes(pack(permanent, tables | wrong), "hostile")
                ),
                rng,
            )
            opened += 1
    assert opened > len(tables)


def mutated(rng, value):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutated(rng, value[key])
        return value
    return rng.choice([None, True, -1, 5, 2**40, 1.5, "", "a", "(", "\ud800", [], [[]], {}, [7]])


@pytest.mark.parametrize("seed", range(rounds(4)))
def test_a_wrong_definition_with_right_checksums_does_no_harm(seed, load):
    rng, refused = random.Random(seed), 0
    permanent, tables = sections(compiled(random_definition(rng)))
    for _ in range(40):
        name = rng.choice(["model", "rules", "rules", "settings"])
        record = json.dumps(mutated(rng, json.loads(zlib.decompress(permanent[name]))))
        try:
            content = permanent | {name: zlib.compress(record.encode())}
            use(loaded := load(pack(content, rng.choice([{}, tables]))), rng)
            runtime_of(loaded).describe()
        except lexel.LexelError:
            refused += 1
    assert refused > 3


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("model", b'"ab"', rb'"\ud800"'),
        ("rules", b'"<m>"', rb'"\ud800"'),
        ("rules", b"257", b"999999999999"),
    ],
)
def test_a_wrong_definition_beside_sound_tables_is_refused_once_it_is_read(
    tok, load, name, old, new
):
    permanent, tables = sections(tok)
    permanent[name] = zlib.compress(zlib.decompress(permanent[name]).replace(old, new))
    with pytest.raises(lexel.LexelError, match="damaged"):
        runtime_of(load(pack(permanent, tables))).describe()


def test_a_record_that_unpacks_past_the_limit(tok, load):
    permanent, _ = sections(tok)
    with pytest.raises(lexel.LexelError, match="damaged"):
        load(pack(permanent | {"model": zlib.compress(b" " * (100 << 20), 1)}, {}))


@pytest.mark.parametrize("source", ["tokenizer.bin", "vocabulary", "."])
def test_copying_over_a_file_in_use_leaves_its_user_unharmed(tok, tmp_path, source):
    path = tmp_path / ("tokenizer.bin" if source == "." else source)
    path.write_bytes(content := runtime_of(tok).compiled.data[:])
    loaded = lexel.load(tmp_path / source)
    for other in (bytes(len(content)), b""):  # as `cp` does, these write into the file itself
        path.write_bytes(other)
        assert (loaded.encode(TEXT), loaded.decode([256]), loaded.eos_id) == (IDS, "ab", 257)
        assert runtime_of(loaded).compiled.data[:] == content


def test_saving_over_a_mapped_file_leaves_its_user_unharmed(tok, tmp_path):
    tok.save_pretrained(tmp_path)
    mapped = lexel.load(tmp_path / "tokenizer.bin")
    compiled(byte_level()).save_pretrained(tmp_path)
    assert mapped.encode(TEXT) == IDS
    assert lexel.load(tmp_path / "tokenizer.bin").encode("ab") == [97, 98]
