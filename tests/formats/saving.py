"""What every format owes: the same ids after `save_pretrained`, whoever loads the folder."""

import itertools
import json
import os
import signal
import sys

import lexel
from lexel.formats.registry import recognise


def put(folder, **files):
    """Write each value as the JSON file of its name."""
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))


def mutated(data, rng, strays=()):
    """`data`, with a few bytes changed, added or lost at one place."""
    at = rng.randrange(len(data))
    stray = rng.choice([b"", rng.randbytes(1), rng.randbytes(2), *strays])
    return data[:at] + stray + data[at + rng.choice([0, 1, 2, len(stray), len(stray)]) :]


def read_definition(path):
    """A file or folder as `lexel.load` reads it, but not compiled."""
    format, file = recognise(path)
    return format.read(file, None, None)


def assert_survives_saving(tokenizer, folder, texts):
    from transformers import AutoTokenizer

    tokenizer.save_pretrained(folder)
    expected = [tokenizer.encode(text) for text in texts]
    assert AutoTokenizer.from_pretrained(folder)(texts)["input_ids"] == expected
    for source in (folder, folder / "tokenizer.json", folder / "tokenizer.bin"):
        again = lexel.load(source)
        assert again.encode_batch(texts).tolist() == expected
        assert (again.fingerprint, again.eos_id) == (tokenizer.fingerprint, tokenizer.eos_id)


def is_killed(save, folder, step):
    """Run `save` in a child, which is killed before its `step`-th use of a path in `folder`."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def audit(event, arguments):
            is_change = event in ("open", "os.rename", "os.remove")
            if is_change and str(arguments[0]).startswith(str(folder)) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(audit)
            save(folder)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)
