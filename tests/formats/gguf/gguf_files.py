"""GGUF files for tests, written by llama.cpp's own `gguf` library."""

import base64
import io
import json
import random

import gguf
import sentencepiece

from lexel.models.spelling import spell
from tests.material import hub_folder

GGML = "tokenizer.ggml."
BERT = "google-bert/bert-base-uncased"
CASED_BERT = "google-bert/bert-base-multilingual-cased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
T5 = "google-t5/t5-small"
XLM_R = "FacebookAI/xlm-roberta-base"

_KINDS = {int: gguf.GGUFValueType.UINT32, bytes: gguf.GGUFValueType.ARRAY}


def write_gguf(path, keys, architecture="llama", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        kind = _KINDS.get(type(value)) or gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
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


def converted_encoder(model):
    return _converted_unigram(model) if model in (T5, XLM_R) else _converted_wordpiece(model)


def _converted_wordpiece(model):
    file = json.loads((hub_folder(model) / "tokenizer.json").read_text())
    ids, special = file["model"]["vocab"], {added["content"] for added in file["added_tokens"]}
    tokens = [*sorted(ids, key=ids.get), f"[PAD{len(ids)}]"]
    first, last = ("<s>", "</s>") if "<s>" in special else ("[CLS]", "[SEP]")
    return ggml_keys(
        model="bert",
        tokens=[t if t in special else t[2:] if t[:2] == "##" else "▁" + t for t in tokens],
        token_type=[3 if token in special else 1 for token in tokens[:-1]] + [5],
        bos_token_id=ids[first],
        eos_token_id=ids[last],
        seperator_token_id=ids[last],
        unknown_token_id=ids["[UNK]"],
        **{"normalizer.lowercase": file["normalizer"]["lowercase"]},
    )


def _converted_unigram(model):
    """The converter reads SentencePiece's file, and pads its list to the size of the embedding."""
    folder = hub_folder(model)
    processor = sentencepiece.SentencePieceProcessor(str(next(folder.glob("*.model"))))
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    rows = _rows(processor)
    rows += [(f"[PAD{id}]", -10000.0, 5) for id in range(len(rows), size)]
    ids = {"eos_token_id": 1, "unknown_token_id": 2}
    if model == XLM_R:
        rows = [
            ("<s>", 0.0, 3),
            ("<pad>", 0.0, 3),
            ("</s>", 0.0, 3),
            ("<unk>", 0.0, 2),
            *rows[3:-1],
        ]
        ids = {"bos_token_id": 0, "padding_token_id": 1, "eos_token_id": 2, "unknown_token_id": 3}
        ids |= {"mask_token_id": 250001, "add_bos_token": True}
    normalizer = json.loads((folder / "tokenizer.json").read_text())["normalizer"]
    return ggml_keys(
        model="t5",
        add_space_prefix=True,
        remove_extra_whitespaces=True,
        precompiled_charsmap=base64.b64decode(normalizer["precompiled_charsmap"]),
        **_columns(rows),
        **ids,
    )


def _rows(processor):
    kinds = {2: processor.is_unknown, 3: processor.is_control, 6: processor.is_byte}
    return [
        (
            processor.id_to_piece(id),
            processor.get_score(id),
            next((kind for kind, is_kind in kinds.items() if is_kind(id)), 1),
        )
        for id in range(processor.vocab_size())
    ]


def _columns(rows):
    return dict(
        zip(("tokens", "scores", "token_type"), map(list, zip(*rows, strict=True)), strict=True)
    )


def tiny_wordpiece_keys(**changes):
    tokens = ["[UNK]", "[CLS]", "[SEP]", "▁a", "▁ab", "c", "▁the", "▁e", "▁é", "▁new word"]
    values = {"model": "bert", "tokens": tokens, "token_type": [3] * 3 + [1] * 6 + [4]}
    return ggml_keys(**values | changes)


def tiny_unigram_keys(**changes):
    rows = [("<pad>", 0.0, 3), ("</s>", 0.0, 3), ("<unk>", 0.0, 2), ("▁", -1.5, 1), ("a", -2.5, 1)]
    rows += [("▁a", -3.25, 1), ("b", -2.0, 1), ("<new>", -1000.0, 4)]
    return ggml_keys(**{"model": "t5", "add_space_prefix": True, **_columns(rows)} | changes)


def trained_sentencepiece(more_words=(), **options):
    words = ["the", "then", "hello", "world", "aaa", "ab", "ba", "é", "12", "<b>", "  ", "    "]
    rng = random.Random(0)
    lines = [" ".join(rng.choices([*words, *more_words], k=12)) for _ in range(300)]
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
    own = options.get("user_defined_symbols", ())
    rows = [(r[0].replace("▁", " "), -1000.0, 4) if r[0] in own else r for r in _rows(processor)]
    prefix = options.get("add_dummy_prefix", True)
    return processor, ggml_keys(model="llama", add_space_prefix=prefix, **_columns(rows))
