"""The results as data, as Markdown and as a chart."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.race.heats import Cell, Table, lead, ranked_peers
from benchmarks.race.rows import LONG, Job


def summarize(job: Job, table: Table) -> dict[str, Any]:
    row, cells = job.row, table[job.row.name]
    peers = ranked_peers(row, cells)
    ours = {n: cell.median for n, cell in cells.items() if n.startswith("lexel") and cell.median}
    # Each of Lexel's runs is set against the best peer's run of the same round.
    theirs = cells[peers[0][0]].figures if peers else []
    leads = {
        name: [lead(row, *pair) for pair in zip(cells[name].figures, theirs, strict=False)]
        for name in (ours if peers else ())
    }
    base = table.get(row.base or "", {}).get("lexel", Cell()).median
    return {
        "name": row.name,
        "title": row.title,
        "unit": row.unit,
        "input_bytes": job.n_bytes,
        "checked": job.digest is not None,
        "results": {name: {"median": cell.median, **asdict(cell)} for name, cell in cells.items()},
        "best_peer": peers[0][0] if peers else None,
        "lead": {name: statistics.median(paired) for name, paired in leads.items()},
        "spread": {name: [min(paired), max(paired)] for name, paired in leads.items()},
        "times_the_row_of": {row.base: ours["lexel"] / base} if base and "lexel" in ours else {},
    }


def markdown(report: dict[str, Any]) -> str:
    names = list(report["entrants"])
    ours = [name for name in names if name.startswith("lexel")]
    shared = [row for row in report["rows"] if set(row["results"]) - {"lexel"}]
    alone = [row for row in report["rows"] if row["results"] and row not in shared]
    titles = {row["name"]: row["title"] for row in report["rows"]}
    header = ["work", *report["entrants"].values(), *(f"{name} lead" for name in ours)]
    lines = [
        [_label(row)]
        + [_cell(row, name, report["runs"]) for name in names]
        + [lead_cell(row, name) if name in row["lead"] else "" for name in ours]
        for row in shared
    ]
    own_lines = [
        [
            _label(row),
            _cell(row, "lexel", report["runs"]),
            "".join(f"{n:.1f}× {titles[base]}" for base, n in row["times_the_row_of"].items()),
        ]
        for row in alone
    ]
    parts = [
        _table(header, lines),
        _table(["work", "lexel", "compared"], own_lines),
        "\n".join(f"- {note}" for note in _notes(report)),
    ]
    return "\n\n".join(filter(None, parts))


def lead_cell(row: dict[str, Any], name: str) -> str:
    least, most = row["spread"][name]
    return f"{row['lead'][name]:.1f}× ({least:.1f}–{most:.1f})"


def _label(row: dict[str, Any]) -> str:
    return f"{row['title']} ({row['unit']})"


def _number(figure: float) -> str:
    return f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}"


def _cell(row: dict[str, Any], name: str, runs: int) -> str:
    result = row["results"].get(name)
    if result is None:
        return ""
    if result["failure"]:
        return str(result["failure"]["kind"])
    marks = "≠" * result["is_wrong"] + "†" * (len(result["figures"]) < runs)
    return _number(result["median"]) + marks


def _table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    if not lines:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(map(line, [header, rule, *lines]))


def _notes(report: dict[str, Any]) -> list[str]:
    memcpy = report["memcpy"]
    notes = [
        f"{report['tokenizer']} on {report['machine']}; text: {report['text']}.",
        f"Medians of {report['runs']} runs, each in a fresh process. The lead is over the row's "
        "best peer in the same round: its median, least and most. "
        "† ran fewer times (see --thorough). ≠ differs from the reference.",
        f"memcpy runs at {memcpy['warm']:,.0f} MB/s, and {memcpy['fresh']:,.0f} into fresh pages.",
    ]
    if unchecked := [row["name"] for row in report["rows"] if not row["checked"]]:
        notes.append(f"The 100 MB are documents from {report['bulk_text']}.")
        notes.append(f"Not checked against the reference: {', '.join(unchecked)}.")
    for row in report["rows"]:
        if row["name"] in ("long", "offsets") and row["input_bytes"] < LONG:
            notes.append(f"{row['name']} ran on only {row['input_bytes']:,} bytes of text.")
    notes += [f"{name} did not race: {reason}" for name, reason in report["left_out"].items()]
    for row in report["rows"]:
        for name, result in row["results"].items():
            if failure := result["failure"]:
                notes.append(f"{name} {failure['kind']} on {row['name']}: {failure['reason']}")
    return notes


def draw(report: dict[str, Any], path: Path) -> None:
    """A panel of bars for each row that has peers, best on top."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for row in report["rows"] if row["best_peer"]]
    height = max(1, -(-len(rows) // 3))
    figure = Figure(figsize=(11, 2 * height), layout="constrained")
    for place, row in enumerate(rows, 1):
        is_rate = row["unit"] == "MB/s"
        medians = {n: result["median"] for n, result in row["results"].items() if result["median"]}
        names = sorted(medians, key=medians.__getitem__, reverse=not is_rate)
        axes = figure.add_subplot(height, 3, place)
        bars = axes.barh(
            [report["entrants"][name] for name in names],
            [medians[name] for name in names],
            color=["#0b6e99" if name.startswith("lexel") else "#b8bec4" for name in names],
        )
        labels = [_cell(row, name, runs=0) for name in names]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
        better = "more" if is_rate else "less"
        axes.set_title(f"{row['title']}\n{row['unit']}, {better} is better", fontsize=9, loc="left")
        axes.tick_params(length=0, labelsize=8)
        axes.set_xticks([])
        axes.margins(x=0.2)
        axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lexel"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
