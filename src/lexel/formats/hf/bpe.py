"""A BPE model in a `tokenizer.json`."""

from typing import Any

from lexel.formats.hf.json_node import Json, Node, shown
from lexel.formats.hf.vocab import read_tokens
from lexel.models.bpe import Bpe, join
from lexel.models.spelling import byte_token


def read_bpe(node: Node) -> Bpe:
    if dropout := node["dropout"].value:
        raise node.unsupported(f"dropout {shown(dropout)}, which makes the ids a matter of chance,")
    prefix = node["continuing_subword_prefix"].get(str, "")
    vocab = node["vocab"].get(dict)
    model = Bpe(
        tokens=read_tokens(node["vocab"]),
        merges=read_merges(node["merges"], vocab, prefix),
        ignore_merges=node["ignore_merges"].get(bool, False),
        byte_fallback=node["byte_fallback"].get(bool, False),
        unk_id=None if (unk := node["unk_token"]).value is None else vocab.get(unk.get(str)),
        fuse_unk=node["fuse_unk"].get(bool, False),
        prefix=prefix,
        suffix=node["end_of_word_suffix"].get(str, ""),
    )
    if model.byte_fallback and (model.prefix or model.suffix):
        raise node.unsupported("byte_fallback together with a word prefix or suffix")
    _check_stand_ins(node["merges"], model, vocab)
    return model


def bpe_json(model: Bpe, vocab: dict[str, int]) -> Json:
    return {
        "dropout": None,
        "unk_token": None if model.unk_id is None else model.tokens[model.unk_id],
        "continuing_subword_prefix": model.prefix or None,
        "end_of_word_suffix": model.suffix or None,
        "fuse_unk": model.fuse_unk,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.ignore_merges,
        "vocab": vocab,
        "merges": [(model.tokens[left], model.tokens[right]) for left, right in model.merges],
    }


def read_merges(node: Node, vocab: dict[str, int], prefix: str = "") -> tuple[tuple[int, int], ...]:
    merges = []
    entry: Any
    for entry in node.get(list):
        if type(entry) is str and entry.startswith("#version"):
            continue
        pair = entry.split(" ") if type(entry) is str else entry
        try:
            if type(pair) is not list:
                raise TypeError
            left, right = pair
            merges.append((vocab[left], vocab[right]))
            vocab[join(left, right, prefix)]
        except KeyError as error:
            problem = f"{shown(error.args[0])} is not in the vocabulary"
            raise node.error(f"has {shown(entry)}, but {problem}") from None
        except (TypeError, ValueError):
            raise node.error(f"has {shown(entry)}, which is not a pair of tokens") from None
        if not (left and right):
            raise node.unsupported("a merge with an empty part")
    return tuple(dict.fromkeys(reversed(merges)))[::-1]  # of two alike, the later one counts


def _check_stand_ins(node: Node, model: Bpe, vocab: dict[str, int]) -> None:
    """A token that stands in for other text must not merge: the result would not spell its text."""
    stand_ins = {vocab.get(byte_token(byte)) for byte in range(256) if model.byte_fallback}
    if stand_ins := (stand_ins | {model.unk_id}) - {None}:
        for pair in model.merges:
            if not stand_ins.isdisjoint(pair):
                parts = shown([model.tokens[id] for id in pair])
                raise node.unsupported(f"the merge {parts} of an unknown or byte-fallback token")
