"""The options that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import lexel
from lexel.cli._terminal import err, printable
from lexel.errors import DetailedError, InputError

DEFAULT_TOKENIZER = "lexel-52k"

TokenizerOption = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        "-t",
        envvar="LEXEL_TOKENIZER",
        metavar="SOURCE",
        help="A built-in name, a hub id, a folder or a tokenizer file.",
    ),
]
FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILES", help="Text files. None, or -, means standard input."),
]
TextOption = Annotated[
    str | None, typer.Option("--text", metavar="TEXT", help="The text itself, in place of files.")
]
RawOption = Annotated[
    bool, typer.Option("--raw", help="Take the bytes as they are, byte order mark and all.")
]
ChatOption = Annotated[
    bool,
    typer.Option(
        "--chat",
        help="Read OpenAI-style conversations, as JSON or JSONL. The assistant's part is green.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
SourceArgument = Annotated[
    str | None, typer.Argument(metavar="SOURCE", help="The tokenizer, as for --tokenizer.")
]
PlainOption = Annotated[
    bool, typer.Option("--plain", help="Read markers such as <|im_end|> as ordinary text.")
]
NoSpecialTokensOption = Annotated[
    bool, typer.Option("--no-special-tokens", help="Add no BOS or EOS around the text.")
]
FieldOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The text's field.  [default: text, or messages]"),
]
ReadAsOption = Annotated[
    str | None,
    typer.Option(metavar="jsonl|parquet|csv|text|lines", help="Override what the file names say."),
]
EngineOption = Annotated[str, typer.Option(metavar="local|ray", help="Where the work runs.")]
AddressOption = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster.  [default: start one here]")
]


def tokenizer_name(*given: str | None) -> str:
    """The first name that the user gave, or the default."""
    return next((name for name in given if name is not None), DEFAULT_TOKENIZER)


def open_tokenizer(name: str | None) -> "lexel.Tokenizer":
    """The tokenizer that the user named, or the default. On a terminal, say which it is."""
    source = tokenizer_name(name)
    try:
        tokenizer = lexel.load(source)
    except DetailedError as error:
        if error.option != "pattern":
            raise
        cure = f"lexel compile {shlex.quote(source)} --pattern PATTERN --out tokenizer.bin"
        raise InputError(f"{error}; on the command line, first run: {cure}") from error
    if sys.stderr.isatty():
        note = " (the default; -t names another)" if name is None else ""
        err.print(f"tokenizer: {printable(source)}{note}", style="dim")
    return tokenizer


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import distributions

        installed = (found.version for found in distributions(name="lexel"))
        print("lexel", next(installed, "(run from source)"))
        raise typer.Exit


def common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Lexel: an exact and very fast tokenizer for language models."""
