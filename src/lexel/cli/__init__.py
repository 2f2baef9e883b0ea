"""The `lexel` program. Each command is the function `command` in the module of its name."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import NoReturn

from lexel.errors import DetailedError, LexelError

__all__ = ["main"]

_COMMANDS = (
    *("encode", "decode", "count", "split", "inspect", "compile", "compare", "diff"),
    *("shard", "train", "gate", "select", "convert", "chat", "serve", "adapt"),
)
_ONE_FIELD = (
    "--field takes one name, so only the last is read; for pairs such as prompt and completion, "
    "leave it out, and give --chat where the command has it"
)
_FAILED = 1
_INTERRUPTED = 130


def main() -> NoReturn:
    """Run the command line. Whatever the user or the system did wrong is one line on stderr."""
    # Collecting garbage while libraries load, and again at exit, would slow a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _prepare_streams()
    try:
        status = _run(sys.argv[1:] or ["--help"])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _FAILED
    except (LexelError, OSError) as error:
        status = _fail(str(error))
    except MemoryError:
        status = _fail("out of memory")
    _settle_stdout()
    sys.exit(status)


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller closed it, as `2>&-` does
            setattr(sys, name, io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _run(arguments: list[str]) -> int:
    # Imported here so that a Ctrl-C during the import is quiet too.
    import logging

    import typer

    from lexel.cli._shared import common_options
    from lexel.cli._terminal import LoggedWarnings, report_warning

    # The server logs its errors with their tracebacks.
    if arguments[0] != "serve":
        logging.getLogger("lexel").handlers = [LoggedWarnings(logging.WARNING)]
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(common_options)
    called = [name for name in _COMMANDS if name == arguments[0]]
    for name in called or _COMMANDS:
        module = import_module(f"{__name__}.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", {}))(module.command)
    if sum(argument.partition("=")[0] == "--field" for argument in arguments) > 1:
        report_warning(_ONE_FIELD)
    try:
        status = app(arguments, prog_name="lexel", standalone_mode=False)
    except DetailedError as error:
        error.python_advice = ""
        raise
    except typer.Abort:
        return _INTERRUPTED
    except typer.TyperException as error:
        manual = " ".join(["lexel", *called, "--help"])
        return _fail(f"{error.format_message().rstrip('.')} (see {manual})", error.exit_code)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int = _FAILED) -> int:
    from lexel.cli._terminal import report_error
    from lexel.corpus.read.urls import without_password

    report_error(without_password(message))  # a URL may be given where none is taken
    return status


def _settle_stdout() -> None:
    """Drop output that cannot be written, or Python complains of it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
