"""Running the old model, to learn what its rows cannot tell."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch

from lexel._support.hardware import has_bfloat16
from lexel.adapt.transplant.regression import ridge_regression
from lexel.adapt.transplant.respelling import Spelling

_ROW, _SHORT_ROW = 128, 8  # tokens
_BATCH_TOKENS = 2048
_STATES_PER_WIDTH = 8  # a least-squares fit needs several times as many states as dimensions
_PLENTY = 20_000  # states
_LAST_PIECES = 6
_EARLY_DEPTH = 2 / 15  # the share of the layers in which a model joins a word's pieces
_RIDGE = 0.3


@dataclass(frozen=True)
class Reading:
    """Rows of ids, and the state that the head is given at each."""

    ids: torch.Tensor
    rows: torch.Tensor

    @property
    def states(self) -> torch.Tensor:
        return self.rows.flatten(0, 1)


@contextmanager
def ready_to_read(model: Any) -> Iterator[None]:
    """Inside the block, the model is not training, and a CPU need not emulate its weights' type."""
    slow = [torch.float16] + [torch.bfloat16] * (not has_bfloat16("cpu"))
    widened = {one: one.dtype for one in model.parameters() if one.is_cpu and one.dtype in slow}
    was_training = model.training
    try:
        for weight in widened:
            weight.data = weight.data.float()
        model.eval()
        yield
    finally:
        for weight, dtype in widened.items():
            weight.data = weight.data.to(dtype)
        model.train(was_training)


def states_needed(model: Any) -> int:
    return int(_STATES_PER_WIDTH * model.get_output_embeddings().weight.shape[1])


def states_wanted(model: Any, available: int) -> int:
    """More give a better fit, but a wide model is slow to read them."""
    needed = states_needed(model)
    return max(needed, min(available, 4 * needed, _PLENTY))


def own_ids(model: Any, opening: list[int]) -> list[list[int]]:
    """Enough of the model's own writing for `read`, the same each time."""
    ids = torch.tensor([opening] * -(-states_needed(model) // _ROW), device=model.device)
    lengths = {"min_new_tokens": _ROW, "max_new_tokens": _ROW, "pad_token_id": 0}
    sampling = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "num_beams": 1}
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(0)
        written = model.generate(ids, attention_mask=torch.ones_like(ids), **lengths, **sampling)
    return list(written.tolist())


def read(model: Any, ids: torch.Tensor, count: int) -> Reading:
    """Read about `count` of `ids`, in rows that are spread evenly over them."""
    length = min(_ROW, len(ids))
    starts = torch.linspace(0, len(ids) - length, -(-count // length)).long()
    rows = ids[starts[:, None] + torch.arange(length)]
    states = [
        model.base_model(some.to(model.device), use_cache=False)[0].float().cpu()
        for some in rows.split(_BATCH_TOKENS // length)
    ]
    return Reading(rows[:, 1:], torch.cat(states)[:, 1:])  # the first of a row is like no other


def logit_scale(model: Any, reading: Reading) -> float:
    """What the model multiplies its head's output by, as Granite and Cohere do."""
    ids = reading.ids[:1, :_SHORT_ROW].to(model.device)
    unscaled = model.get_output_embeddings()(model.base_model(ids, use_cache=False)[0])
    return float((model(ids, use_cache=False).logits.float() / unscaled.float()).nanmedian())


def context_rows(
    model: Any, tables: Sequence[torch.Tensor], opening: list[int], spellings: Sequence[Spelling]
) -> list[torch.Tensor]:
    """For each table and spelling, what the earlier pieces add to the last, as a change of its row.

    A model's first layers gather a word in the state of its last piece. A linear map, fitted on
    single tokens, takes a change of that state back to a table's rows.
    """
    if not spellings:
        return [table[:0] for table in tables]
    size = len(tables[0])
    spread = range(0, size, max(1, size // (2 * states_needed(model))))
    singles = sorted({*spread, *(pieces[-1] for pieces in spellings)})
    alone = _early_states(model, opening, [(id,) for id in singles])
    maps = [ridge_regression(alone - alone.mean(0), table[singles], _RIDGE) for table in tables]

    whole = _early_states(model, opening, [pieces[-_LAST_PIECES:] for pieces in spellings])
    last = torch.searchsorted(torch.tensor(singles), torch.tensor([one[-1] for one in spellings]))
    return [(whole - alone[last]) @ to_rows for to_rows in maps]


class _Reached(Exception):
    """Ends a pass at an early layer."""


def _early_states(model: Any, opening: list[int], rows: Sequence[Spelling]) -> torch.Tensor:
    """The state of each row's last id, a few layers in."""
    lists = (one for one in model.modules() if isinstance(one, torch.nn.ModuleList))
    layers = max(lists, key=len)

    def stop(layer: Any, inputs: Any, output: Any) -> None:
        states[numbers] = (output[0] if isinstance(output, tuple) else output)[:, -1].float().cpu()
        raise _Reached

    states = torch.empty(len(rows), model.config.get_text_config().hidden_size)
    with layers[max(0, round(len(layers) * _EARLY_DEPTH) - 1)].register_forward_hook(stop):
        for numbers in _of_one_length(rows):
            ids = torch.tensor([[*opening, *rows[number]] for number in numbers])
            with suppress(_Reached):
                model.base_model(ids.to(model.device), use_cache=False)
    return states


def _of_one_length(rows: Sequence[Spelling]) -> Iterator[list[int]]:
    """Batches of row numbers that need no padding."""
    order = sorted(range(len(rows)), key=lambda number: len(rows[number]))
    for length, group in groupby(order, lambda number: len(rows[number])):
        numbers, size = list(group), _BATCH_TOKENS // (length + 1)
        yield from (numbers[start : start + size] for start in range(0, len(numbers), size))
