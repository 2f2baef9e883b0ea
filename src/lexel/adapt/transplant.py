"""Giving a pretrained model another vocabulary."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import transformers

import lexel
from lexel.tokenizer import runtime_of

Spelling = tuple[int, ...]  # a new token as old ids; empty if the new id is never emitted

_DECAY = 0.8  # each piece weighs this much of the one before; at 1, "12" would equal "21"
_ENDS_OF_TEXT = ("<|endoftext|>", "<|end_of_text|>")
_SAMPLING = ("do_sample", "temperature", "top_p", "top_k", "min_p", "repetition_penalty")


def spell(old: "lexel.Tokenizer", new: "lexel.Tokenizer") -> list[Spelling]:
    """Each new id in old ids. A token that both have is one id, even if no old merge makes it."""
    old_markers, new_markers = set(old.markers.values()), set(new.markers.values())
    # The new EOS ends a document, but a chat model's own often ends a turn, so look for another.
    old_end = next((old.markers[end] for end in _ENDS_OF_TEXT if end in old.markers), old.eos_id)

    def spelling(id: int, token: bytes) -> Spelling:
        if not token or new.token_to_id(token) != id:  # a duplicate would split the probability
            return ()
        same = old.token_to_id(token)
        if same is not None and (id in new_markers or same not in old_markers):
            return (same,)
        if id == new.eos_id and old_end is not None:
            return (old_end,)
        return tuple(runtime_of(old).encode_part(token, plain=True, at_start=False))

    return [spelling(id, token) for id, token in enumerate(new.vocabulary())]


def transplant(model: Any, spellings: Sequence[Spelling], new: "lexel.Tokenizer") -> None:
    """Rebuild the model's embeddings and head in place, with a row for each spelling.

    Predicting a token mostly means predicting its first piece, so the head weighs that most. What
    follows a token depends most on its last piece, so embeddings of their own weigh that most.
    """
    head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    rows = {"head": _blend(head.weight, spellings)}
    if head.weight is not embeddings.weight:
        rows["embeddings"] = _blend(embeddings.weight, [pieces[::-1] for pieces in spellings])
    if head.bias is not None:
        rows["bias"] = _blend(head.bias[:, None], spellings)[:, 0]
    embeddings.padding_idx = None
    model.resize_token_embeddings(len(spellings), mean_resizing=False)
    head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    targets = {"head": head.weight, "embeddings": embeddings.weight, "bias": head.bias}
    for name, values in rows.items():
        targets[name].data.copy_(values)
    _rename_ids(model, new)


def randomize(model: Any) -> None:
    """Give the embeddings and the head random weights: the baseline that a transplant must beat."""
    deviation = getattr(model.config, "initializer_range", 0.02)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight.data.normal_(0, deviation)


def _blend(table: Any, spellings: Sequence[Spelling]) -> Any:
    """Weighted means of `table`'s rows; the mean of them all for an empty spelling."""
    table = table.detach().float().cpu()
    ids = torch.tensor([id for pieces in spellings for id in pieces])
    starts = torch.tensor([0, *accumulate(map(len, spellings))][:-1])
    weights = []
    for pieces in spellings:
        falling = [_DECAY**place for place in range(len(pieces))]
        total = sum(falling)
        weights += [weight / total for weight in falling]
    rows = torch.nn.functional.embedding_bag(
        ids, table, starts, mode="sum", per_sample_weights=torch.tensor(weights)
    )
    rows[torch.tensor([not pieces for pieces in spellings])] = table.mean(0)
    return rows


def _rename_ids(model: Any, new: "lexel.Tokenizer") -> None:
    """Give the configs the new special ids. Any setting but those for sampling may hold old ids."""
    ids = {"bos_token_id": new.bos_id, "eos_token_id": new.eos_id, "pad_token_id": new.pad_id}
    model.config.update(ids)
    settings = model.generation_config.to_diff_dict()
    sampling = {name: settings[name] for name in _SAMPLING if name in settings}
    model.generation_config = transformers.GenerationConfig(
        **ids | {"eos_token_id": list(new.stop_ids)},
        **(sampling if sampling.get("do_sample") else {}),
    )
