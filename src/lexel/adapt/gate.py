"""Gate 1, which decides whether an adapted model is good enough by the recipe's thresholds."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lexel.adapt.recipe import Thresholds
from lexel.errors import InputError

# Logs and code share much boilerplate, so most of a passage may be found without it being a copy.
_MOSTLY, _WHOLLY = 0.5, 0.9

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    questions: int
    accuracy: float
    well_tagged: float  # the share of replies that `check_dcot_tags` accepts
    first_question: str
    first_reply: str


@dataclass(frozen=True)
class Scores:
    bits_per_byte: dict[str, float]  # by domain
    answers: dict[str, Answers]  # by set of problems

    def __str__(self) -> str:
        mean_bits = sum(self.bits_per_byte.values()) / len(self.bits_per_byte)
        answers = (
            f"{name} {one.accuracy:.0%} right and {one.well_tagged:.0%} well tagged"
            for name, one in self.answers.items()
        )
        return "; ".join([f"{mean_bits:.3f} bits per byte", *answers])


@dataclass(frozen=True)
class Check:
    """One figure of Gate 1, and the least or the most that it may be."""

    name: str
    value: float
    threshold: float
    at_least: bool

    @property
    def passed(self) -> bool:
        return self.value >= self.threshold if self.at_least else self.value <= self.threshold

    @property
    def wanted(self) -> str:
        return f"at {'least' if self.at_least else 'most'} {self.threshold:g}"


@dataclass(frozen=True)
class Report:
    """True if Gate 1 passed. `report.json` and `report.html` have every figure."""

    checks: list[Check]
    model: Path  # the adapted model's folder
    gguf: Path | None

    def __bool__(self) -> bool:
        return all(check.passed for check in self.checks)


def checks(
    models: Mapping[str, Scores], saved: Mapping[str, float], limits: Thresholds
) -> Iterator[Check]:
    """`models` has the "original", the "adapted" and perhaps the "quantized" one."""
    mean = sum(saved.values()) / len(saved)
    yield Check("tokens saved, mean of the domains", mean, limits.min_tokens_saved, True)
    for model, before, most in (
        ("adapted", "original", limits.max_bits_ratio),
        ("quantized", "adapted", limits.max_quantized_ratio),
    ):
        if model not in models:
            continue
        for domain, bits in models[model].bits_per_byte.items():
            ratio = bits / models[before].bits_per_byte[domain]
            yield Check(f"{model} to {before} bits per byte, {domain}", ratio, most, False)
        for name, one in models[model].answers.items():
            yield Check(f"{model} accuracy, {name}", one.accuracy, limits.min_accuracy, True)
            yield Check(
                f"{model} well tagged, {name}", one.well_tagged, limits.min_well_tagged, True
            )


def check_leaks(
    tests: Mapping[str, Sequence[str]], shares: Mapping[str, float], limits: Thresholds
) -> None:
    """`shares` has how much of each passage and question is in the training text."""

    def found(least: float) -> str:
        return "; ".join(
            f"{len(some)} of the {len(items)} {name}, such as {some[0][:60]!r}"
            for name, items in tests.items()
            if (some := [item for item in items if shares[item] > least])
        )

    if (leaks := found(_WHOLLY)) and not limits.allow_leaks:
        raise InputError(
            f"Gate 1's test material occurs in the training text: {leaks}. "
            "Test on other sources, take these out of the training text, or set gate.allow_leaks"
        )
    why = ". The run goes on because of gate.allow_leaks, the default without version = 2"
    if most := found(_MOSTLY):
        warning = "Gate 1 may flatter the model, as the training text has most of %s%s"
        _log.warning(warning, most, why if leaks else "")
