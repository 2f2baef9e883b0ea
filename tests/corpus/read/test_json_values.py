import json
import random
import tracemalloc

import pytest

from lexel.corpus.read.json_values import json_records
from lexel.errors import FormatError


def value(rng, depth=0):
    if depth < 3 and rng.random() < 0.4:
        items = [value(rng, depth + 1) for _ in range(rng.randrange(4))]
        return rng.choice([items, dict(zip("abc", items, strict=False))])
    return rng.choice([None, True, -12345.5e-30, 10**40, 'a"\\\n]', "\U0001f98a" * 40, "\x01"])


def in_blocks(data, size):
    return (data[start : start + size] for start in range(0, len(data), size))


def test_an_array_equals_the_standard_librarys_wherever_it_is_cut_or_damaged():
    rng, refused = random.Random(0), 0
    for _ in range(600):
        items = [value(rng) for _ in range(rng.randrange(6))]
        text = json.dumps(items, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        if rng.random() < 0.5:
            at = rng.randrange(1, len(text))
            text = text[:at] + rng.choice(["", ",", '"', "x"]) + text[at + 1 :]
        found = json_records(in_blocks(text.encode(), rng.choice([1, 7, 999])), "f")
        try:
            expected = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":  # which we read as further values
                refused += 1
                with pytest.raises(FormatError, match=r"f line \d+: not valid JSON"):
                    list(found)
        else:
            assert [one.value for one in found] == expected
    assert refused > 100


def test_an_array_is_never_held_whole():
    block = b'{"text": "%s"},\n' % (b"x" * 1000) * 64
    tracemalloc.start()
    count = sum(1 for _ in json_records([b"[", *[block] * 200, b"{}]"], "f"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200 * 64 + 1
    assert peak < 10 * len(block)


@pytest.mark.parametrize("padding", [0, 70_000])
@pytest.mark.parametrize("fault", ['{"text": "é" "b"}', '{"text": "é"} {"text": 1}', '{"text": "é'])
def test_a_fault_is_shown_by_its_column_and_the_text_around_it(fault, padding):
    text = '[{"text": "a"},\n' + '{"text": "b"}, ' * padding + fault
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(text)
    at, data = expected.value.pos, text.encode()
    blocks = [data[start : start + 4096] for start in range(0, len(data), 4096)]
    with pytest.raises(FormatError, match=f"line 2: .* at column {expected.value.colno},") as found:
        list(json_records(blocks, "a"))
    assert f"before {text[at:]!r}" in str(found.value)
