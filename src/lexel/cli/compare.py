import json
from functools import reduce
from operator import add
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

import lexel
from lexel.cli import _shared as shared
from lexel.cli._terminal import out, printable
from lexel.errors import InputError

# Typer has no option that takes any number of values, so `_split_at_on` looks for --on itself.
CONTEXT_SETTINGS = {"ignore_unknown_options": True}

Report = dict[str, dict[str, Any]]  # by tokenizer


def command(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="TOKENIZERS... --on FILES...",
            help="Tokenizers, then files, folders or globs. A file's name is its domain.",
        ),
    ],
    morphology: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Gold morphemes, in SIGMORPHON 2022's format."),
    ] = None,
    field: Annotated[str, typer.Option(metavar="NAME", help="The field with the text.")] = "text",
    read_as: shared.ReadAs = None,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw a .svg, .png or .pdf chart.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Compare tokenizers on your text."""
    from lexel.corpus.read.inputs import find_sources
    from lexel.train import scores

    names, inputs = _split_at_on(arguments)
    if chart:
        scores.check_chart_path(chart)
    files = find_sources(inputs, read_as=read_as)
    gold = scores.read_gold(morphology) if morphology else None
    tokenizers = {name: lexel.load(name) for name in names}
    usages = scores.usage_by_domain(list(tokenizers.values()), files, field)
    report: Report = {
        name: {
            "vocab_size": tok.vocab_size,
            "domains": {domain: found[column].figures() for domain, found in usages.items()},
            "total": reduce(add, (found[column] for found in usages.values())).figures(),
            "morphemes": scores.morpheme_scores(tok, gold) if gold else None,
        }
        for column, (name, tok) in enumerate(tokenizers.items())
    }
    if chart:
        scores.draw_chart({printable(name): _by_domain(report[name]) for name in report}, chart)
    if as_json:
        print(json.dumps(report))
    else:
        out.print(_table(report), soft_wrap=False)


def _split_at_on(arguments: list[str]) -> tuple[list[str], list[str]]:
    names: list[str] = []
    files: list[str] = []
    filling = names
    for argument in arguments:
        option, _, value = argument.partition("=")
        if option == "--on":
            filling = files
            filling += [value] if value else []
        elif argument.startswith("-"):
            raise InputError(f"no such option: {option} (see lexel compare --help)")
        else:
            filling.append(argument)
    if not names or not files:
        raise InputError("name tokenizers and text, as in: lexel compare A B --on FILES")
    return names, files


def _by_domain(result: dict[str, Any]) -> dict[str, float]:
    return {printable(name): one["bytes_per_token"] for name, one in result["domains"].items()}


def _table(report: Report) -> Table:
    results = list(report.values())
    columns = [Column(Text(printable(name)), justify="right", overflow="fold") for name in report]
    table = Table(Column(overflow="fold"), *columns, box=None, pad_edge=False)

    def add_row(label: str, values: list[float], form: str, best: float | None = None) -> None:
        cells = (Text(format(value, form), "bold" if value == best else "") for value in values)
        table.add_row(Text(printable(label)), *cells)

    table.add_row("bytes per token")
    for domain in results[0]["domains"]:
        values = [result["domains"][domain]["bytes_per_token"] for result in results]
        add_row(f"  {domain}", values, ".3f", max(values))
    totals = [result["total"] for result in results]
    add_row("  all together", [total["bytes_per_token"] for total in totals], ".3f")
    add_row("tokens per word", [total["tokens_per_word"] for total in totals], ".3f")
    add_row("vocabulary size", [result["vocab_size"] for result in results], ",")
    add_row("vocabulary used", [total["vocabulary_used"] for total in totals], ".1%")
    for score in ("precision", "recall", "F1") if results[0]["morphemes"] else ():
        values = [result["morphemes"][score.lower()] for result in results]
        add_row(f"morpheme {score}", values, ".3f", max(values))
    return table
