"""GGUF files for tests, written by llama.cpp's own `gguf` library."""

import json

import gguf

from lexel.models.spelling import spell

GGML = "tokenizer.ggml."


def write_gguf(path, keys, architecture="llama", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        kind = gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if type(value) is int else kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def ggml_keys(**values):
    return {GGML + key: value for key, value in values.items() if value is not None}


def tiny_keys(**changes):
    """The 256 bytes, then "ab", "abc", " ab", "<|im_end|>" and "<think>"."""
    tokens = [spell(bytes([byte])) for byte in range(256)] + ["ab", "abc", "Ġab"]
    values = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*tokens, "<|im_end|>", "<think>"],
        "token_type": [1] * len(tokens) + [3, 4],
        "merges": ["a b", "ab c", "Ġ ab"],
        "eos_token_id": 259,
    }
    return ggml_keys(**values | changes)


def converted(folder, **values):
    """A byte-level tokenizer.json as llama.cpp's converter lists it."""
    file = json.loads((folder / "tokenizer.json").read_text())
    tokens = {id: (token, 1) for token, id in file["model"]["vocab"].items()}
    for added in file["added_tokens"]:
        is_control = added["special"] or added["content"].startswith("<|")
        tokens[added["id"]] = (added["content"], 3 if is_control else 4)
    listed = [tokens[id] for id in range(len(tokens))]
    return ggml_keys(
        model="gpt2",
        tokens=[token for token, _ in listed],
        token_type=[kind for _, kind in listed],
        merges=[m if isinstance(m, str) else " ".join(m) for m in file["model"]["merges"]],
        **values,
    )
