import re
from pathlib import Path
from typing import Annotated

import typer

import lexel
from lexel.cli import _shared as shared
from lexel.cli._terminal import err, printable
from lexel.errors import InputError
from lexel.tokenizer import runtime_of


def command(
    source: shared.Source = None,
    tokenizer: shared.Tokenizer = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="PATH", help="The .bin file to write.")
    ] = Path("tokenizer.bin"),
    revision: Annotated[
        str | None, typer.Option(metavar="NAME", help="A branch, tag or commit on the hub.")
    ] = None,
    pattern: Annotated[
        str | None,
        typer.Option(metavar="NAME|REGEX", help="The split pattern, if the file lacks one."),
    ] = None,
    special_tokens: Annotated[
        list[str] | None,
        typer.Option(
            "--special-token",
            metavar="TEXT=ID",
            help="A special token that the file lacks. Repeat it for more.",
        ),
    ] = None,
) -> None:
    """Write a tokenizer as one file that loads at once."""
    path = out / "tokenizer.bin" if out.is_dir() else out
    if path.suffix.lower() != ".bin":
        raise InputError(f"--out {out}: name a file that ends in .bin, or a folder that exists")
    name = shared.tokenizer_name(source, tokenizer)
    specials = _parse_special_tokens(special_tokens) if special_tokens else None
    tok = lexel.load(name, revision=revision, pattern=pattern, special_tokens=specials)
    runtime_of(tok).compiled.save(path)
    size = f"{tok.vocab_size:,} tokens, {path.stat().st_size / 1e6:.1f} MB"
    err.print(printable(f"wrote {path} from {name}: {size}"))


def _parse_special_tokens(pairs: list[str]) -> dict[str, int]:
    ids: dict[str, int] = {}
    for pair in pairs:
        match = re.fullmatch(r"(.+)=([0-9]{1,18})", pair, re.DOTALL)
        if match is None:
            raise InputError(f"--special-token {pair}: write TEXT=ID, as in '<|endoftext|>=100257'")
        if ids.setdefault(match[1], int(match[2])) != int(match[2]):
            raise InputError(f"--special-token {match[1]} is given two ids")
    return ids
