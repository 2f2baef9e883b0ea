import json
import subprocess
import sys

import pytest

from lexel.corpus.read.conversations import conversations_in
from lexel.errors import FormatError

TALK = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(TALK, indent=2), 1),
        (json.dumps({"messages": TALK}, indent=2), 1),
        (json.dumps([TALK, {"messages": TALK}]), 2),
        ("\n".join(map(json.dumps, TALK)), 1),
        (f"{json.dumps(TALK)}\n\ufeff{json.dumps(TALK)}\n\n", 2),
    ],
)
def test_the_shapes_of_a_file(text, count):
    assert [request.messages for _, request in conversations_in(text, "f")] == [TALK] * count


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" \n", "f: holds no conversation"),
        ('[]\n\n{"messages":\n[}', "f line 4: not valid JSON"),
        ('{"id": 1, "turns": []}', 'no field "messages" .*"id" and "turns"'),
        ('[{"role": "user"}]\n{"role": "user"}', "f line 2: single messages are mixed"),
        ('"text"', "expected a list of messages"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_explained(text, said):
    with pytest.raises(FormatError, match=said):
        list(conversations_in(text, "f"))


def test_reading_conversations_needs_no_pyarrow():
    script = "import sys, lexel.corpus.read.conversations; assert 'pyarrow' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
