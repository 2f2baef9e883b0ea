"""`lexel convert`: a safetensors model to GGUF."""

from pathlib import Path
from typing import Annotated

import typer

from lexel.cli._progress import stage_bar
from lexel.cli._terminal import err, printable


def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Llama or SmolLM3 model: a folder or a hub id.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The .gguf to write.")],
    quantize: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="Q4_K_M, Q8_0, F16 and so on. Without it, the weights keep their precision.",
        ),
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Threads for the quantizer.")] = None,
) -> None:
    """Convert a model to a GGUF file, which `lexel chat` and `lexel serve` run."""
    from lexel.assistant import convert

    with stage_bar("fetching") as show:
        path = convert(model, out, quantize=quantize, threads=threads, progress=show)
    err.print(f"wrote {printable(str(path))} ({path.stat().st_size / 1e6:,.1f} MB)")
