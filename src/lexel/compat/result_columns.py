"""The columns of a call's result, from rows or, faster, straight from simple texts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress, pairwise
from operator import attrgetter
from typing import Any

from lexel.compat.input_rows import Padding, Request, Row, kept_lengths, room_for_text

Columns = dict[str, Any]

_FROM_ROW: dict[str, Callable[[Row], Any]] = {
    "input_ids": attrgetter("ids"),
    "token_type_ids": attrgetter("type_ids"),
    "attention_mask": attrgetter("attention_mask"),
    "special_tokens_mask": attrgetter("special_tokens_mask"),
    "offset_mapping": attrgetter("offsets"),
    "length": len,
    "overflow_to_sample_mapping": attrgetter("sample"),
}
# What each holds in the row of one text: for that text, for a special token, and for padding.
_MASKS = {
    "attention_mask": (1, 1, 0),
    "token_type_ids": (0, 0, 0),
    "special_tokens_mask": (0, 1, 1),
}
_FILLERS = {name: values[-1] for name, values in _MASKS.items()}
_SIMPLE = {"input_ids", *_MASKS}


def from_rows(rows: Sequence[Row], names: Sequence[str]) -> Columns:
    return {name: list(map(_FROM_ROW[name], rows)) for name in names}


def from_texts(request: Request, items: Sequence[Any]) -> Columns:
    """The same columns without making rows, or none if the request or the items need rows.

    Rows of one length come as an array, if the caller wants tensors.
    """
    truncation = request.truncation
    if request.split_into_words or (truncation and truncation.stride):
        return {}
    if not _SIMPLE.issuperset(request.columns):
        return {}
    kinds = {*map(type, items)}
    if kinds == {str}:
        if len(items) == 1 and (found := _from_one_text(request, items[0])):
            return found
        return _from_batches(request, [items])
    if kinds <= {tuple, list} and {*map(len, items)} == {2}:
        sequences = list(zip(*items, strict=True))
        if {*map(type, sequences[0] + sequences[1])} == {str}:
            return _from_batches(request, sequences)
    return {}


def _from_one_text(request: Request, text: str) -> Columns:
    """Spares the commonest call the fixed cost of arrays."""
    truncation, around = request.truncation, request.post_processor
    has_strategy = truncation and truncation.strategy != "longest_first"
    if has_strategy or (request.padding and (request.padding.length or request.padding.multiple)):
        return {}
    prefix, suffix = (around.prefix, around.suffix) if request.add_special_tokens else ((), ())
    room = room_for_text(truncation, len(prefix + suffix)) if truncation else None
    limit = None if truncation and truncation.side == "left" else room
    ids = request.tokenizer.encode(text, add_special_tokens=False, max_tokens=limit)
    del ids[: 0 if room is None else max(len(ids) - room, 0)]
    columns = {}
    for name in request.columns:
        if name == "input_ids":
            row = [*prefix, *ids, *suffix]
        else:
            text_value, special, _ = _MASKS[name]
            row = [special] * len(prefix) + [text_value] * len(ids) + [special] * len(suffix)
        columns[name] = [row]
    return columns


def _from_batches(request: Request, sequences: Sequence[Sequence[str]]) -> Columns:
    """Every row has the same parts, so a column is their values, each repeated for its size."""
    import numpy as np

    layout = request.layout(len(sequences))
    texts = _kept_ids(request, sequences, len(layout) - len(sequences))
    # For each row, the size of the padding on the left, of each part, and of that on the right.
    sizes = np.zeros((len(sequences[0]), len(layout) + 2), np.int64)
    for n, (item, _) in enumerate(layout, 1):
        sizes[:, n] = 1 if isinstance(item, int) else texts["AB".index(item)][1]
    lengths = sizes.sum(axis=1)
    padding = request.padding or Padding(0, 0, None, "right")
    gaps = np.maximum(padding.width(int(lengths.max())) - lengths, 0)
    sizes[:, 0 if padding.side == "left" else -1] = gaps
    lengths += gaps
    is_array = request.tensors and lengths.min() == lengths.max()
    is_used = sizes.max(axis=0).tolist()

    columns: Columns = {}
    for name in request.columns:
        values = _part_values(name, layout, padding)
        used = {*compress(values, is_used)}
        if len(used) == 1 and min(used) >= 0 and not is_array:
            row = [*used]
            columns[name] = [row * length for length in lengths.tolist()]
            continue
        flat = np.repeat(np.tile(np.array(values, np.int64), len(sizes)), sizes.ravel())
        for n, (ids, _) in enumerate(texts if name == "input_ids" else ()):
            flat[flat == ~n] = ids
        if is_array:
            columns[name] = flat.reshape(len(sizes), lengths[0])
        else:
            whole, edges = flat.tolist(), [0, *lengths.cumsum().tolist()]
            columns[name] = [whole[start:end] for start, end in pairwise(edges)]
    return columns


def _part_values(name: str, layout: Sequence[tuple[int | str, int]], padding: Padding) -> list[int]:
    """What a column holds in each part of a row. The ids of text number n are held open by ~n."""
    if name == "input_ids":
        ids = (item if isinstance(item, int) else ~"AB".index(item) for item, _ in layout)
        return [padding.id, *ids, padding.id]
    if name == "token_type_ids":
        return [padding.type_id, *(type_id for _, type_id in layout), padding.type_id]
    text, special, filler = _MASKS[name]
    return [filler, *(special if isinstance(item, int) else text for item, _ in layout), filler]


def _kept_ids(
    request: Request, sequences: Sequence[Sequence[str]], special_count: int
) -> list[tuple[Any, Any]]:
    """For the first texts and for the second: the ids that truncation leaves, and their counts."""
    import numpy as np

    cut = request.truncation
    room = room_for_text(cut, special_count) if cut else None
    stops_early = cut and (len(sequences), cut.side, cut.strategy) == (1, "right", "longest_first")
    encode = partial(request.tokenizer.encode_batch, add_special_tokens=False)
    batches = [encode(texts, max_tokens=room if stops_early else None) for texts in sequences]
    lengths = np.diff([batch.row_offsets for batch in batches])
    kept = lengths.copy()
    if cut and room is not None:
        for row in np.flatnonzero(lengths.sum(axis=0) > room).tolist():
            kept[:, row] = kept_lengths(lengths[:, row].tolist(), room, cut.strategy)
    found = []
    for batch, whole, part in zip(batches, lengths, kept, strict=True):
        ids = batch.ids
        if cut and (whole > part).any():
            order = slice(None, None, 1 if cut.side == "right" else -1)
            runs = np.column_stack([part, whole - part][order]).ravel()
            ids = ids[np.repeat(np.tile([True, False][order], len(part)), runs)]
        found.append((ids, part))
    return found


def padded(columns: Mapping[str, Any], padding: Padding, main: str = "input_ids") -> Columns:
    """Pad the ids and the masks that go with them. Other columns, such as labels, stay."""
    width = padding.width(max(map(len, columns[main]), default=0))
    gaps = [width - len(ids) for ids in columns[main]]
    found = dict(columns)
    for name, filler in {**_FILLERS, main: padding.id}.items():
        if name in columns:
            pairs = zip(columns[name], gaps, strict=True)
            if padding.side == "right":
                found[name] = [row + [filler] * gap for row, gap in pairs]
            else:
                found[name] = [[filler] * gap + row for row, gap in pairs]
    return found
