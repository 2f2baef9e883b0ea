import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lexel.cli import _shared as shared
from lexel.cli._progress import timed_lines
from lexel.cli._terminal import err, printable, report_warning
from lexel.errors import InputError


def command(
    inputs: Annotated[
        list[str],
        Argument(metavar="RECIPE.toml | FILES...", help="A recipe, or files, folders and globs."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The tokenizer's folder.")],
    plain: Annotated[bool, Option("--plain", help="Plain BPE: learn only merges.")] = False,
    vocab_size: Annotated[
        int | None,
        Option(metavar="N", help="With --plain: just so many ids, without the 52K layout."),
    ] = None,
    special_tokens: Annotated[
        list[str] | None,
        Option("--special-token", metavar="TEXT", help="With --plain: one of its special tokens."),
    ] = None,
    word_counts: Annotated[
        bool, Option("--word-counts", help="With --plain: each file lists words and counts.")
    ] = False,
    base: Annotated[
        str | None, Option("--extend", metavar="SOURCE", help="Add tokens to this tokenizer.")
    ] = None,
    add: Annotated[int | None, Option(metavar="N", help="How many tokens --extend adds.")] = None,
    to_shrink: Annotated[
        str | None, Option("--shrink", metavar="SOURCE", help="Drop tokens from this tokenizer.")
    ] = None,
    keep: Annotated[int | None, Option(metavar="N", help="How many ids --shrink keeps.")] = None,
    field: shared.Field = None,
    read_as: shared.ReadAs = None,
    engine: shared.Engine = "local",
    threads: Annotated[int | None, Option(metavar="N", help="How many workers count.")] = None,
    address: shared.Address = None,
) -> None:
    """Train a vocabulary, or extend or shrink one. Run it again to resume."""
    from lexel.train import ShortRangeWarning, stages
    from lexel.train.word_counts import read_word_counts

    if (base is None) != (add is None) or (plain and base is not None):
        raise InputError("--extend SOURCE and --add N go together, and without --plain")
    if (to_shrink is None) != (keep is None) or (
        to_shrink is not None and (plain or base is not None)
    ):
        raise InputError("--shrink SOURCE and --keep N go together, without --plain or --extend")
    if not plain and (vocab_size is not None or special_tokens or word_counts):
        raise InputError("--vocab-size, --special-token and --word-counts need --plain")
    if word_counts and (field or read_as):
        raise InputError("--field and --read-as are for a corpus, and not for --word-counts")
    if any(source and Path(source).resolve() == out.resolve() for source in (base, to_shrink)):
        raise InputError(f"{out} is the tokenizer to start from; name another folder as --out")
    layout: dict[str, Any] = {"vocab_size": vocab_size, "special_tokens": special_tokens or ()}
    options: dict[str, Any] = {"field": field, "read_as": read_as, "progress": timed_lines()}
    options |= {"engine": engine, "threads": threads, "address": address}
    with warnings.catch_warnings():
        warnings.simplefilter("always", ShortRangeWarning)
        warnings.showwarning = lambda message, *_, **__: report_warning(str(message))
        if add is not None:
            tok = stages.extend(shared.open_tokenizer(base), inputs, out, add=add, **options)
        elif keep is not None:
            tok = stages.shrink(shared.open_tokenizer(to_shrink), inputs, out, keep=keep, **options)
        elif word_counts:
            counts = read_word_counts(inputs)
            tok = stages.train_from_counts(counts, out, progress=options["progress"], **layout)
        else:
            tok = stages.train(inputs, out, plain=plain, **layout, **options)
    err.print(f"{printable(str(out))}: {tok.vocab_size:,} ids, fingerprint {tok.fingerprint}")
