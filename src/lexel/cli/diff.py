import json
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from lexel.cli import _shared as shared
from lexel.cli._data import texts_in
from lexel.cli._input import as_utf8, read_inputs
from lexel.cli._terminal import out, printable
from lexel.cli._tokens import quoted
from lexel.corpus.read.gaps import one_warning
from lexel.errors import InputError

# For each cause, what it means and what its step is said to have done.
_CAUSES = {
    "added token": ("they find other added tokens in the text", "finds"),
    "normalizer": ("they rewrite the text in other ways", "makes"),
    "pattern": ("they cut the text into other pieces", "cuts"),
    "merge": ("they merge the same piece in other ways", "gives"),
    "model": ("their models make other tokens of the same piece", "gives"),
    "ids": ("the tokens are the same throughout, but have other ids", "gives"),
    "post-processor": ("only the tokens that they add around a text differ", "adds"),
}
_SHOWN_ITEMS, _SHOWN_BYTES = 12, 60


@one_warning()
def command(
    first: Annotated[str, typer.Argument(metavar="A", help="A tokenizer, as for --tokenizer.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILES", help="Files, folders or globs. None means standard input."),
    ] = None,
    text: shared.Text = None,
    field: shared.Field = None,
    read_as: shared.ReadAs = None,
    plain: shared.Plain = False,
    as_json: shared.Json = False,
) -> None:
    """Show where two tokenizers first part on a text or a corpus, and why. Exits with 1 if so."""
    from lexel.differences import first_difference

    if files and text is not None:
        raise InputError("give files or --text, not both")
    has_files = bool(files) and files != ["-"]
    if not has_files and (field or read_as):
        raise InputError(
            "--field and --read-as are for files; --text or standard input is one text"
        )
    tokenizers = [shared.open_tokenizer(name) for name in (first, second)]
    texts = _documents(files or [], field, read_as) if has_files else _one_text(text)
    if not (found := first_difference(tokenizers, texts, plain)):
        print(json.dumps({"same": True}) if as_json else "the same ids throughout")
        return
    source, content, difference = found
    offset = difference.offset
    line, column = content.count("\n", 0, offset) + 1, offset - content.rfind("\n", 0, offset)
    sides = list(zip("AB", difference.ids, difference.tokens, difference.seen, strict=True))
    if as_json:
        report = {"same": False, "source": source, "offset": offset, "line": line, "column": column}
        report["cause"] = difference.cause
        for label, ids, tokens, seen in sides:
            report[label.lower()] = {"ids": ids, "tokens": _texts(tokens), "seen": _texts(seen)}
        print(json.dumps(report))
        raise typer.Exit(1)
    meaning, verb = _CAUSES[difference.cause]
    out.print(f"{printable(source)}, line {line}, column {column}")
    for label, ids, tokens, _ in sides:
        out.print(f"  {label}  {_listed(tokens)}  {ids}")
    out.print(f"{difference.cause}: {meaning}", style="bold")
    for (label, _, _, seen), other, tok in zip(sides, "BA", tokenizers[::-1], strict=True):
        lacking = [token for token in seen if tok.token_to_id(token) is None]
        is_news = lacking and difference.cause in ("merge", "model")
        note = f"; {other} has no token {_listed(lacking[:1])}" if is_news else ""
        out.print(f"  {label} {verb} {_listed(seen)}{note}")
    raise typer.Exit(1)


def _one_text(text: str | None) -> Iterator[tuple[str, str]]:
    for name, data in read_inputs(None, text):
        if not data:
            raise InputError(f"{name}: no text to compare on")
        yield name, as_utf8(data, name).decode(errors="replace")


def _documents(
    names: list[str], field: str | None, read_as: str | None
) -> Iterator[tuple[str, str]]:
    from lexel.corpus.read.inputs import find_sources

    has_text = False
    for file in (files := find_sources(names, read_as=read_as)):
        for name, number, data in texts_in([file], field):
            is_whole_file = file.kind == "text" and not number
            yield name if is_whole_file else f"{name}, document {number}", data.decode()
            has_text = True
    if not has_text:
        raise InputError(f"{files[0].name}: no text to compare on")


def _texts(items: Sequence[bytes]) -> list[str]:
    return [item.decode(errors="backslashreplace") for item in items]


def _listed(items: Sequence[bytes]) -> str:
    shown = [
        quoted(item[:_SHOWN_BYTES]) + "..." * (len(item) > _SHOWN_BYTES)
        for item in items[:_SHOWN_ITEMS]
    ]
    return " ".join(shown + ["..."] * (len(items) > _SHOWN_ITEMS)) or "nothing"
