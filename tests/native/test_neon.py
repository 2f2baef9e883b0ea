"""`make test-neon`: the kernel built for 64-bit Arm and run under qemu."""

import random
import subprocess
from pathlib import Path

import pytest

import lexel
from lexel import reference
from lexel.models.spelling import spell
from lexel.tokenizer import runtime_of
from tests.material import ROOT
from tests.native.small import PRE_TOKENIZERS, byte_level, compiled, merges_in
from tests.native.test_cuts import CONTENTS, any_kind, random_definition
from tests.random_text import random_bytes, random_text, with_lone_bytes

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "replay"
    folders = ("tables", "text", "split", "models", "encode", "simd")
    sources = [path for name in folders for path in (ROOT / "native" / name).rglob("*.cpp")]
    sources.append(Path(__file__).with_name("replay.cpp"))
    options = ["-std=c++17", "-O2", "-static", "-pthread", "-I", ROOT / "native", "-o", path]
    subprocess.run(["aarch64-linux-gnu-g++", *options, *sources], check=True)
    return path


def check(program, tok, folder, make_text=random_bytes):
    for name, table in runtime_of(tok).compiled.tables.items():
        (folder / name).write_bytes(table)
    rng = random.Random(0)
    texts = [make_text(rng, 200, [*CONTENTS, "<|im_end|>"]) for _ in range(100)]
    texts += [b"".join(texts) * 8, bytes(rng.choices(b"abcdefgh", k=5000)), b" " * 5000, b""]
    paths = [folder / f"{number}.txt" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)
    output = subprocess.check_output(["qemu-aarch64", program, folder, *paths], text=True)
    name, *lines = output.splitlines()
    assert name == "neon"
    wanted = [reference.encode(runtime_of(tok).definition, text) for text in texts]
    assert [list(map(int, line.split())) for line in lines] == wanted


def test_smollm3(program, smollm3, tmp_path):
    check(program, smollm3, tmp_path)


def test_the_built_in_vocabulary(program, tmp_path):
    check(program, lexel.load(), tmp_path)


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_each_pattern(program, name, tmp_path):
    rng = random.Random(name)
    sample = spell("".join(random_text(rng) for _ in range(100)).encode())
    check(
        program,
        compiled(byte_level(merges_in(rng, sample, 1000), pre_tokenizers=PRE_TOKENIZERS[name])),
        tmp_path,
    )


def test_random_vocabularies(program, tmp_path):
    candidates = [compiled(random_definition(random.Random(seed))) for seed in range(12)]
    native = [tok for tok in candidates if runtime_of(tok).kernel.is_native]
    assert any(not runtime_of(tok).rules.byte_level for tok in native)
    for tok in native:
        check(program, tok, tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_other_models_and_steps(program, seed, tmp_path):
    tok, _ = any_kind(seed, tmp_path / "files")
    check(program, tok, tmp_path, lambda rng, _, extra: with_lone_bytes(rng, 40, extra))
