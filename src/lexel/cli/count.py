import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Annotated, Any

import typer

import lexel
from lexel.cli import _shared as shared
from lexel.cli._data import (
    Input,
    check_chat_options,
    find_inputs,
    prompts_by_input,
    warn_of_repeated,
)
from lexel.cli._input import Text, as_utf8, read_file
from lexel.cli._lengths import print_summary, summary
from lexel.cli._terminal import err, out, paint, printable, some
from lexel.cli._tokens import ASSISTANT_STYLE
from lexel.corpus.read.gaps import one_warning

Row = dict[str, Any]  # what is printed of one input
Lengths = Counter[int]  # how many documents have each length


@one_warning()
def command(
    files: shared.Files = None,
    text: shared.Text = None,
    tokenizer: shared.Tokenizer = None,
    as_json: shared.Json = False,
    plain: shared.Plain = False,
    no_special_tokens: shared.NoSpecialTokens = False,
    raw: shared.Raw = False,
    chat: shared.Chat = False,
    field: shared.DataField = None,
    read_as: shared.ReadAs = None,
    stats: Annotated[
        bool,
        typer.Option("--stats", help="Add the median, 95th percentile, maximum and histogram."),
    ] = False,
) -> None:
    """Count the tokens in text, in a folder, or in a data set."""
    check_chat_options(chat, plain)
    find = partial(
        find_inputs, field=field, read_as=read_as, chat=chat, raw=raw, wants_records=stats
    )
    has_folder = any(map(os.path.isdir, files or ()))
    if files and has_folder and text is None and not (chat or field or read_as):
        inputs = []
        for name in files:
            inputs += find([name], None) if (texts := _in_tree(name)) is None else texts
    else:
        inputs = find(files, text)
    warn_of_repeated(inputs)
    tok, lengths = shared.open_tokenizer(tokenizer), Lengths()
    if chat:
        rows = list(_count_prompts(tok, inputs, field, lengths))
    else:
        options = {"add_special_tokens": not no_special_tokens, "plain": plain}
        rows = list(_count_texts(tok, inputs, field or "text", raw, options, lengths))
    total = sum(row["count"] for row in rows)
    if as_json:
        for row in [{"count": total, **summary(lengths)}] if stats else rows:
            print(json.dumps(row))
        return
    share = ""
    if chat and out.is_terminal:  # a pipe gets the bare number
        by_assistant = sum(row["assistant"] for row in rows)
        share = paint(f" ({by_assistant} by the assistant)", ASSISTANT_STYLE)
    if len(rows) == 1 and not has_folder:
        print(f"{total}{share}")
    else:
        for row in rows:
            name = printable(row["source"]).replace("\n", r"\n")
            print(f"{row['count']:>{len(str(total))}} {name}")
        print(f"{total} total{share}")
    if stats:
        print()
        print_summary(summary(lengths))


def _in_tree(name: str) -> list[Input] | None:
    """The text files in a folder. None if `name` is something else, such as a saved data set."""
    from lexel.cli._tree import files_in, is_binary
    from lexel.corpus.read.inputs import is_saved_dataset
    from lexel.corpus.read.source import is_packed

    if not os.path.isdir(name) or is_saved_dataset(Path(name)):
        return None
    texts: list[Input] = []
    binary = []
    for path in files_in(Path(name)):
        if is_packed(str(path)) or is_binary(path):
            binary.append(str(path))
        else:
            texts.append(Text(str(path), partial(read_file, path)))
    if binary:
        advice = "; for data sets, give --field or --chat" * any(map(is_packed, binary))
        err.print(f"skipped {some(len(binary), 'binary file')}, such as {binary[0]!r}{advice}")
    return texts


def _count_texts(
    tok: lexel.Tokenizer,
    inputs: Sequence[Input],
    field: str,
    raw: bool,
    options: dict[str, Any],
    lengths: Lengths,
) -> Iterator[Row]:
    for is_text, run in groupby(inputs, lambda one: isinstance(one, Text)):
        group: list[Any] = list(run)
        if not is_text:
            yield from _count_records(tok, group, field, options, lengths)
            continue
        for name, read in group:
            count = tok.count(read() if raw else as_utf8(read(), name), **options)
            lengths[count] += 1
            yield {"source": name, "count": count}


def _count_records(
    tok: lexel.Tokenizer, sources: list[Any], field: str, options: dict[str, Any], lengths: Lengths
) -> list[Row]:
    import numpy as np

    from lexel.corpus.engines import open_engine
    from lexel.corpus.read.texts import map_texts

    def measure(texts: Any) -> Any:
        return np.diff(tok.encode_batch(texts, threads=1, **options).row_offsets).tolist()

    rows = [{"source": source.name, "count": 0, "documents": 0} for source in sources]
    with open_engine() as engine:
        for counts, shares in map_texts(measure, sources, field, engine):
            lengths.update(counts)
            remaining = iter(counts)
            for number, documents in shares:
                rows[number]["count"] += sum(islice(remaining, documents))
                rows[number]["documents"] += documents
    return rows


def _count_prompts(
    tok: lexel.Tokenizer, inputs: Sequence[Input], field: str | None, lengths: Lengths
) -> Iterator[Row]:
    for name, prompts in prompts_by_input(tok, inputs, field):
        row: Row = {"source": name, "count": 0, "assistant": 0, "conversations": 0}
        for _, prompt in prompts:
            lengths[len(prompt.ids)] += 1
            row["count"] += len(prompt.ids)
            row["assistant"] += sum(prompt.assistant_mask)
            row["conversations"] += 1
        yield row
