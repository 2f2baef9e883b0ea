import json
from dataclasses import asdict

import typer
from rich.table import Table
from rich.text import Text

from lexel.cli import _shared as shared
from lexel.cli._terminal import out, printable


def command(
    source: shared.Source = None, tokenizer: shared.Tokenizer = None, as_json: shared.Json = False
) -> None:
    """Run Gate 0, the checks that a vocabulary must pass before a model is trained on it."""
    from lexel.train.gate import run_gate

    name = shared.tokenizer_name(source, tokenizer)
    checks = run_gate(name)
    failed = sum(not check.passed for check in checks)
    if as_json:
        results = [asdict(check) for check in checks]
        print(json.dumps({"tokenizer": name, "passed": not failed, "checks": results}))
    else:
        table = Table("check", "result", "detail", box=None, pad_edge=False)
        for check in checks:
            result = Text("pass", "green") if check.passed else Text("FAIL", "bold red")
            table.add_row(check.name, result, Text(printable(check.detail)))
        out.print(table, soft_wrap=False)
        verdict = f"fails {failed} of the {len(checks)} checks of" if failed else "passes"
        out.print(f"{printable(name)} {verdict} Gate 0")
    if failed:
        raise typer.Exit(1)
