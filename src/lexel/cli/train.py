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
    plain: Annotated[
        bool, Option("--plain", help="Plain BPE: no morpheme rule, whole words or f-grams.")
    ] = False,
    base: Annotated[
        str | None, Option("--extend", metavar="SOURCE", help="Add tokens to this tokenizer.")
    ] = None,
    add: Annotated[int | None, Option(metavar="N", help="How many tokens --extend adds.")] = None,
    field: shared.Field = None,
    read_as: shared.ReadAs = None,
    engine: shared.Engine = "local",
    threads: Annotated[int | None, Option(metavar="N", help="How many workers count.")] = None,
    address: shared.Address = None,
) -> None:
    """Train a vocabulary, or extend one. Run it again to resume."""
    from lexel.train.stages import ShortRangeWarning, extend, train

    if (base is None) != (add is None) or (plain and base is not None):
        raise InputError("--extend SOURCE and --add N go together, and without --plain")
    options: dict[str, Any] = {"field": field, "read_as": read_as, "progress": timed_lines()}
    options |= {"engine": engine, "threads": threads, "address": address}
    with warnings.catch_warnings():
        warnings.simplefilter("always", ShortRangeWarning)
        warnings.showwarning = lambda message, *_, **__: report_warning(str(message))
        if add is None:
            tok = train(inputs, out, plain=plain, **options)
        else:
            tok = extend(shared.open_tokenizer(base), inputs, out, add=add, **options)
    err.print(f"{printable(str(out))}: {tok.vocab_size:,} ids, fingerprint {tok.fingerprint}")
