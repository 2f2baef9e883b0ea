"""A WordPiece or a WordLevel model in a `tokenizer.json`."""

from lexel.formats.hf.json_node import Json, Node
from lexel.formats.hf.vocab import read_tokens
from lexel.models import Model
from lexel.models.word_level import WordLevel
from lexel.models.wordpiece import WordPiece

_ABSENT = "\0no unknown token"  # the reference wants a name, even if no token has it


def read_word_level(node: Node) -> WordLevel:
    tokens = read_tokens(node["vocab"])
    return WordLevel(tokens, unk_id=node["vocab"].value.get(node["unk_token"].get(str)))


def read_wordpiece(node: Node) -> WordPiece:
    words, longest = read_word_level(node), node["max_input_chars_per_word"]
    if longest.get(int) < 0:
        raise longest.error("should not be negative")
    prefix = node["continuing_subword_prefix"].get(str)
    return WordPiece(words.tokens, prefix, longest.get(int), unk_id=words.unk_id)


def word_level_json(model: Model, vocab: dict[str, int]) -> Json:
    unknown = _ABSENT if model.unk_id is None else model.tokens[model.unk_id]
    return {"unk_token": unknown, "vocab": vocab}


def wordpiece_json(model: WordPiece, vocab: dict[str, int]) -> Json:
    return {
        "continuing_subword_prefix": model.prefix,
        "max_input_chars_per_word": model.max_characters,
        **word_level_json(model, vocab),
    }
