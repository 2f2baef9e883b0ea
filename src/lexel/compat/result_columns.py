"""The columns of a call's result, from rows or, faster, straight from simple texts."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from lexel.compat.input_rows import Padding, Request, Row, room_for_text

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
_FILLERS = {"attention_mask": 0, "token_type_ids": 0, "special_tokens_mask": 1}


def from_rows(rows: Sequence[Row], names: Sequence[str]) -> Columns:
    return {name: list(map(_FROM_ROW[name], rows)) for name in names}


def is_simple(request: Request) -> bool:
    """Whether `from_texts` can answer, given texts that are not in pairs."""
    truncation = request.truncation
    cuts_end = truncation is None or (
        truncation.side == "right"
        and truncation.strategy == "longest_first"
        and not truncation.stride
    )
    only_ids = request.columns in (["input_ids"], ["input_ids", "attention_mask"])
    return cuts_end and only_ids and not request.split_into_words


def from_texts(request: Request, texts: Sequence[str]) -> Columns:
    """Ids and mask, with no Python object for a token if the caller wants padded tensors."""
    tokenizer, specials = request.tokenizer, request.add_special_tokens
    truncation, padding = request.truncation, request.padding
    suffix: tuple[int, ...] = ()
    limit = None
    if truncation is not None:
        around = request.post_processor
        prefix, suffix = (around.prefix, around.suffix) if specials else ((), ())
        room_for_text(truncation, len(prefix + suffix))  # refuses a length that cannot hold these
        limit = truncation.length
    if len(texts) == 1:
        rows = [tokenizer.encode(texts[0], add_special_tokens=specials, max_tokens=limit)]
    else:
        batch = tokenizer.encode_batch(texts, add_special_tokens=specials, max_tokens=limit)
        if request.tensors and padding and texts:
            lengths = batch.row_offsets[1:] - batch.row_offsets[:-1]
            longest = int(lengths.max())
            if longest <= (width := padding.width(longest)):
                ids, mask = batch.padded(length=width, side=padding.side, pad_id=padding.id)
                if suffix and longest == limit:
                    end = width if padding.side == "left" else longest
                    ids[lengths == limit, end - len(suffix) : end] = suffix
                return dict(zip(request.columns, (ids, mask), strict=False))
        rows = batch.tolist()
    for row in rows if suffix else ():
        row[-len(suffix) :] = suffix  # a row that was cut has lost it
    columns = {"input_ids": rows}
    if "attention_mask" in request.columns:
        columns["attention_mask"] = [[1] * len(row) for row in rows]
    return columns if padding is None else padded(columns, padding)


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
