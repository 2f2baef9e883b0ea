"""What several commands share: their options, and opening the tokenizer or model named."""

import shlex
import sys
from typing import Annotated

import typer

import lexel
from lexel.cli._terminal import err, printable
from lexel.errors import DetailedError, InputError

DEFAULT_TOKENIZER = "lexel-52k"

Tokenizer = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        "-t",
        envvar="LEXEL_TOKENIZER",
        metavar="SOURCE",
        help="A built-in name, a hub id, a folder or a tokenizer file.",
    ),
]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILES", help="Files or folders. None, or -, means standard input."),
]
Text = Annotated[
    str | None, typer.Option("--text", metavar="TEXT", help="The text itself, in place of files.")
]
Raw = Annotated[
    bool, typer.Option("--raw", help="Take the bytes as they are, byte order mark and all.")
]
Chat = Annotated[
    bool,
    typer.Option(
        "--chat",
        help="Read conversations, of any known shape. The assistant's part is green.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Source = Annotated[
    str | None, typer.Argument(metavar="SOURCE", help="The tokenizer, as for --tokenizer.")
]
Plain = Annotated[
    bool, typer.Option("--plain", help="Read markers such as <|im_end|> as ordinary text.")
]
NoSpecialTokens = Annotated[
    bool, typer.Option("--no-special-tokens", help="Add no BOS or EOS around the text.")
]
Field = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The text's field.  [default: text, or a conversation]"),
]
DataField = Annotated[
    str | None,
    typer.Option("--field", metavar="NAME", help="Read a data set: the text in this field."),
]
ReadAs = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="Override what the file names say: jsonl, json, parquet, arrow, csv, text or lines; "
        "or quoted or unquoted, for a CSV or TSV whose quotes enclose cells or are text.",
    ),
]
Engine = Annotated[str, typer.Option(metavar="local|ray", help="Where the work runs.")]
Address = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster.  [default: start one here]")
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A GGUF file, a model's folder or a hub id; SmolLM3-3B at Q4_K_M by default.",
    ),
]
Context = Annotated[
    int | None, typer.Option(min=1, metavar="TOKENS", help="The model's context window.")
]
ModelThreads = Annotated[int | None, typer.Option(min=1, help="Threads for the models.")]
Whisper = Annotated[
    str | None, typer.Option(metavar="MODEL", help="The Whisper model that listens.")
]
Voice = Annotated[str | None, typer.Option(metavar="NAME", help="The Piper voice that speaks.")]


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


def open_model(
    source: str, tokenizer: str | None, context: int | None, threads: int | None
) -> "lexel.assistant.Model":
    import lexel.assistant

    if err.is_terminal:
        err.print(f"Loading {printable(source)}...", style="dim")
    return lexel.assistant.open_model(source, tokenizer=tokenizer, context=context, threads=threads)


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
