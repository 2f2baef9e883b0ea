from typing import Annotated

from typer import Argument, Context, Option

from lexel.cli import _shared as shared
from lexel.cli._progress import stage_bar
from lexel.cli._terminal import err, printable, report_warning


def command(
    context: Context,
    inputs: Annotated[
        list[str], Argument(metavar="CORPUS...", help="Files, folders, globs, URLs.")
    ],
    like: Annotated[
        list[str], Option(metavar="BENCHMARK", help="The benchmark's items. Can be repeated.")
    ],
    tokens: Annotated[int, Option(metavar="N", help="How many tokens to select.")],
    out: Annotated[str, Option("--out", "-o", metavar="FILE", help="The .jsonl file to write.")],
    tokenizer: shared.Tokenizer = None,
    model: Annotated[
        str, Option(metavar="SOURCE", help="The embedding model: a hub id or a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
    field: Annotated[str, Option(metavar="NAME", help="The documents' field.")] = "text",
    like_field: Annotated[
        str | None,
        Option(metavar="NAME", help="The items'.  [default: question, problem, prompt or text]"),
    ] = None,
    read_as: shared.ReadAs = None,
    engine: shared.Engine = "local",
    threads: Annotated[
        int | None, Option(metavar="N", help="How many cores.  [default: all]")
    ] = None,
    address: shared.Address = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Score every document with the model, which is slow.")
    ] = False,
) -> None:
    """Select the documents most like a benchmark, leaving out any that contain one of its items."""
    from lexel.corpus import select

    # Each parameter of this command is the argument of `select` that has the same name.
    context.params["tokenizer"] = shared.open_tokenizer(tokenizer)
    with stage_bar("loading the model", "embedding the {}") as show:
        chosen = select(**context.params, progress=show)
    if chosen.tokens < tokens:
        report_warning(f"the corpus has only {chosen.tokens:,} of the {tokens:,} tokens asked for")
    err.print(
        f"{printable(out)}: {chosen.documents:,} of {chosen.considered:,} documents, "
        f"{chosen.tokens:,} tokens, similarity from {chosen.least_similarity:.3f}; "
        f"{chosen.leaked:,} left out for holding a benchmark item"
    )
