import random
import re

import pytest

import lexel
from lexel.definition import PostProcessor
from tests.material import ROOT
from tests.native.small import byte_level, compiled
from tests.random_text import random_text

WORDS = " ".join(f"w{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(300))


def test_chunks_fit_and_join(smollm3):
    rng = random.Random(0)
    for _ in range(300):
        text, limit = random_text(rng, 150), rng.choice([4, 5, 9, 30])
        chunks = smollm3.split(text, limit)
        assert "".join(chunks) == text
        assert all(0 < smollm3.count(chunk) <= limit for chunk in chunks)


def test_a_text_that_fits_is_one_chunk(smollm3):
    assert smollm3.split(WORDS, smollm3.count(WORDS)) == [WORDS]
    assert smollm3.split("", 5) == []


@pytest.mark.parametrize(
    ("text", "limit", "first"),
    [
        ("One two three four.\n\nFive. Six seven eight nine ten", 9, "One two three four.\n\n"),
        ("One two three four. Five six seven eight nine ten", 8, "One two three four."),
        ("Hi. One two three four five six seven eight nine", 8, "Hi. One two three four five six"),
        ("a = 1 + 2\nb = 3 + 4\n", 12, "a = 1 + 2\n"),
        ("one two antidisestablishmentarianism", 6, "one two"),
        ("今天天气很好。我们去公园散步吧。", 10, "今天天气很好。"),
    ],
)
def test_where_it_prefers_to_cut(smollm3, text, limit, first):
    assert smollm3.split(text, limit)[0] == first


def test_an_accent_stays_on_its_letter():
    assert compiled(byte_level()).split("e\u0301" * 3, 4) == ["e\u0301"] * 3


def test_overlap(smollm3):
    chunks, covered = smollm3.split(WORDS, 30, overlap=8), 0
    for chunk in chunks:
        start = WORDS.index(chunk)
        assert smollm3.count(chunk) <= 30
        assert covered == 0 or 4 <= smollm3.count(WORDS[start:covered]) <= 8
        assert start + len(chunk) > covered
        covered = start + len(chunk)
    assert covered == len(WORDS)


def test_the_frame_counts():
    tok = compiled(byte_level(post_processor=PostProcessor((1,), (2,))))
    assert tok.split("abcde", 4) == ["ab", "cd", "e"]
    with pytest.raises(lexel.LexelError, match="above 2"):
        tok.split("a", 2)


def test_what_cannot_be_done(smollm3):
    with pytest.raises(lexel.LexelError, match="index 1 takes 3 ids"):
        smollm3.split("a🦊", 2)
    with pytest.raises(lexel.LexelError, match="overlap"):
        smollm3.split("a", 5, overlap=5)
    with pytest.raises(TypeError):
        smollm3.split(b"a", 5)


def test_truncate_keeps_one_end_that_fits(smollm3):
    rng = random.Random(0)
    for _ in range(100):
        text, limit = random_text(rng, 60), rng.choice([0, 1, 5, 30, 999])
        start, end = (smollm3.truncate(text, limit, side=side) for side in ("right", "left"))
        assert text.startswith(start) and text.endswith(end)
        assert max(smollm3.count(start), smollm3.count(end)) <= limit
        assert smollm3.count(text) > limit or start == end == text
    assert smollm3.truncate("An international affair", 2) == "An international"
    assert smollm3.truncate("An international affair", 2, side="left") == " international affair"
    assert smollm3.truncate("a\U0001f98a", 3) == "a"
    with pytest.raises(lexel.LexelError, match="side"):
        smollm3.truncate("a", 1, side="middle")


def test_chunks_know_their_place_and_count(smollm3):
    rng = random.Random(1)
    for _ in range(60):
        parts = [random_text(rng, 30), "<|im_end|>", "\n## Title\n\n", "\nTitle\n---\n", "word "]
        text = "".join(rng.choices(parts, k=12))
        options = {"overlap": rng.choice([0, 3]), "plain": rng.random() < 0.5}
        chunks, covered = smollm3.chunks(text, 12, **options), 0
        assert [chunk.text for chunk in chunks] == smollm3.split(text, 12, **options)
        for chunk in chunks:
            assert chunk.text == text[chunk.start : chunk.end]
            assert chunk.count == smollm3.count(chunk.text, plain=options["plain"]) <= 12
            assert chunk.start <= covered < chunk.end
            covered = chunk.end
        assert covered == len(text)


@pytest.mark.parametrize("heading", ["## Two", "# One\n\n## 2. Two", "Two\n===", "### Two\r\n\r"])
def test_a_heading_stays_with_its_section(smollm3, heading):
    text = f"Some words come first, and then more of them.\n\n{heading}\n\nThe section {WORDS[:99]}"
    for limit in range(14, 50):
        assert any(f"{heading}\n\nThe" in chunk for chunk in smollm3.split(text, limit))


@pytest.mark.parametrize("limit", [100, 256, 512])
def test_no_chunk_of_the_manual_ends_in_a_heading(smollm3, limit):
    for page in (ROOT / "docs").glob("*.md"):
        for chunk in smollm3.split(page.read_text("utf-8"), limit)[:-1]:
            assert not re.search(r"(^|\n)#{1,6} .*\s*\Z", chunk), page.name
