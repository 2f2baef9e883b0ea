"""What every format owes: the same ids after `save_pretrained`, whoever loads the folder."""

import lexel
from lexel.formats.registry import recognise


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
