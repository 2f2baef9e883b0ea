"""GGUF files for tests, written by llama.cpp's own `gguf` library."""

import io
import json
import random

import gguf
import sentencepiece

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


def trained_sentencepiece(**options):
    words = ["the", "then", "hello", "world", "aaa", "ab", "ba", "é", "12", "<b>", "  ", "    "]
    rng = random.Random(0)
    lines = [" ".join(rng.choices(words, k=12)) for _ in range(300)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=320,
        hard_vocab_limit=False,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
        **{"model_type": "bpe"} | options,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    keys = {"tokens": [], "scores": [], "token_type": []}
    for id in range(processor.vocab_size()):
        token, score = processor.id_to_piece(id), processor.get_score(id)
        kinds = {2: processor.is_unknown, 3: processor.is_control, 6: processor.is_byte}
        kind = next((kind for kind, is_kind in kinds.items() if is_kind(id)), 1)
        if token in options.get("user_defined_symbols", ()):
            token, score, kind = token.replace("▁", " "), -1000.0, 4  # as the converter does
        for column, value in zip(keys.values(), (token, score, kind), strict=True):
            column.append(value)
    prefix = options.get("add_dummy_prefix", True)
    return processor, ggml_keys(model="llama", add_space_prefix=prefix, **keys)
