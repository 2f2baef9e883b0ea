from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lexel.cli import _terminal
from lexel.cli._progress import timed_lines
from lexel.cli._terminal import err, printable


def command(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml", help="The model, data and stages.")],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for the run.")],
) -> None:
    """Move a model onto a new vocabulary, and judge it by Gate 1. Run it again to resume."""
    from lexel.adapt import adapt

    report = adapt(recipe, out, progress=timed_lines())
    for check in report.checks:
        word, style = ("pass", "green") if check.passed else ("FAIL", "bold red")
        _terminal.out.print(word, style=style, end="  ")
        _terminal.out.print(f"{check.name}: {check.value:.3f} ({check.wanted})")
    passed = "passed" if report.gguf else "passed, without a quantized model"
    _terminal.out.print(f"Gate 1 {passed if report else 'failed'}")
    for path in filter(None, (report.model, report.gguf, out / "report.json", out / "report.html")):
        err.print(f"wrote {printable(str(path))}")
    if not report:
        raise Exit(1)
