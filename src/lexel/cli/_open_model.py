"""Opening the model of `lexel chat` or `lexel serve`."""

import atexit
import gc

from lexel import assistant
from lexel.cli._terminal import err, printable


def opened_model(
    source: str, tokenizer: str | None, context: int | None, threads: int | None
) -> assistant.Model:
    if err.is_terminal:
        err.print(f"Loading {printable(source)}...", style="dim")
    # Otherwise exiting is slow: Python searches every object of torch and transformers for garbage.
    atexit.register(gc.freeze)
    return assistant.open_model(source, tokenizer=tokenizer, context=context, threads=threads)
