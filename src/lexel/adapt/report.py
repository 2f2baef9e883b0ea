"""Gate 1's two files: `report.json` for programs, and `report.html` with the curves."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lexel._support.files import write_bytes, write_json
from lexel.adapt.exam import digest
from lexel.adapt.gate import Report, Scores, checks
from lexel.adapt.recipe import Recipe
from lexel.adapt.resources import Resources
from lexel.runs.journal import Journal

VERSION = 1

Entry = Mapping[str, Any]  # a stage, as report.json has it

# Each model of the report, and its key in the scores.
_MODELS = {"original": "original", "adapted": "adapted", "quantized": "quantize"}


def write_report(
    recipe: Recipe,
    resources: Resources,
    journal: Journal,
    scores: Mapping[str, Scores],
    model: Path,
    gguf: Path | None,
) -> Report:
    """`scores` has each stage's, and the "adapted", "random" and perhaps "control" model's."""
    models = {name: scores[key] for name, key in _MODELS.items() if key in scores}
    saved = {one.name: 1 - one.new_tokens / one.old_tokens for one in resources.domains}
    report = Report(list(checks(models, saved, recipe.gate)), model, gguf)
    control = scores.get("control")
    stages: list[Entry] = [
        {
            "name": name,
            "fingerprint": record.fingerprint,
            "seconds": round(record.seconds, 1),
            "cpu_seconds": round(record.cpu_seconds, 1),
            **asdict(record.outcome),
            **asdict(scores.get(name, Scores({}, {}))),
        }
        for name, record in journal.records.items()
    ]
    for stage in stages:
        # CPT's curve cannot be measured again, so it is left out once the passages change.
        if stage["facts"].pop("curve_passages", None) != digest(resources.domains):
            stage["facts"].pop("curve", None)
    document = {
        "version": VERSION,
        "passed": bool(report),
        "quantized": "quantized" in models,
        "source": recipe.model.source,
        "tokenizer": recipe.tokenizer,
        "fingerprint": journal.fingerprint,
        "checks": [asdict(check) | {"passed": check.passed} for check in report.checks],
        "tokens_saved": saved,
        "models": {name: asdict(one) for name, one in models.items()},
        "random_embeddings": {"bits_per_byte": scores["random"].bits_per_byte},
        "control": {"bits_per_byte": control.bits_per_byte} if control else None,
        "stages": stages,
    }
    write_json(journal.out / "report.json", document)
    write_bytes(journal.out / "report.html", page(document).encode(errors="replace"))
    return report


def page(document: Mapping[str, Any]) -> str:
    """One file that needs no network and runs no script."""
    source = files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    stages = document["stages"]
    measured = [stage for stage in stages if stage["bits_per_byte"]]
    charts = {
        "Bits per byte after each stage": _bits(measured),
        "Bits per byte during CPT, as a ratio to the original's": _curve(stages),
        "Answers after each stage": _answers(measured),
        "Loss at each step": _steps(stages, "loss"),
        "Mean reward at each step of F-GRPO": _steps(stages, "reward"),
    }
    drawn = {title: _svg(axes) for title, axes in charts.items() if axes.lines}
    return str(template.render(**document, charts=drawn))


def _bits(stages: Sequence[Entry]) -> Any:
    axes = _by_stage(stages)
    for domain in stages[0]["bits_per_byte"]:
        axes.plot([stage["bits_per_byte"][domain] for stage in stages], "o-", ms=3, label=domain)
    axes.set_ylim(bottom=0)
    return axes


def _curve(stages: Sequence[Entry]) -> Any:
    axes = _axes()
    for stage in stages:
        if points := stage["facts"].get("curve"):
            points = [*points, {**stage, "tokens": stage["facts"]["tokens"]}]
            for domain, original in stages[0]["bits_per_byte"].items():
                ratios = [point["bits_per_byte"][domain] / original for point in points]
                axes.semilogx([one["tokens"] for one in points], ratios, "o-", ms=3, label=domain)
    axes.set_xlabel("tokens")
    return axes


def _answers(stages: Sequence[Entry]) -> Any:
    axes = _by_stage(stages)
    for number, name in enumerate(stages[0]["answers"]):
        for key, style in (("accuracy", "o-"), ("well_tagged", "o--")):
            shares = [stage["answers"][name][key] for stage in stages]
            label = f"{name}, {key.replace('_', ' ')}"
            axes.plot(shares, style, ms=3, color=f"C{number}", label=label)
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _steps(stages: Sequence[Entry], curve: str) -> Any:
    axes, done = _axes(), 0
    for stage in stages:
        if values := stage["curves"].get(curve):
            steps = range(done + 1, done + len(values) + 1)
            axes.plot(steps, values, ".-", ms=3, label=stage["name"])
            done += len(values)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)
    return axes


def _by_stage(stages: Sequence[Entry]) -> Any:
    axes, names = _axes(), [stage["name"] for stage in stages]
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right")
    return axes


def _axes() -> Any:
    axes = Figure(figsize=(9, 3.6), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return axes


def _svg(axes: Any) -> str:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    axes.figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
