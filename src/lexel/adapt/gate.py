"""Gate 1: the measurements against the recipe's thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lexel.adapt.recipe import Thresholds
from lexel.adapt.resources import HeldOut


@dataclass(frozen=True)
class Answers:
    questions: int
    accuracy: float
    well_tagged: float
    first_question: str
    first_reply: str


@dataclass(frozen=True)
class Scores:
    bits_per_byte: dict[str, float]  # by domain
    answers: dict[str, Answers]  # by set of problems

    @property
    def mean_bits(self) -> float:
        return sum(self.bits_per_byte.values()) / len(self.bits_per_byte)

    def __str__(self) -> str:
        answers = (
            f"{name} {one.accuracy:.0%} right and {one.well_tagged:.0%} well tagged"
            for name, one in self.answers.items()
        )
        return "; ".join([f"{self.mean_bits:.3f} bits per byte", *answers])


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


def tokens_saved(domains: Sequence[HeldOut]) -> dict[str, float]:
    return {domain.name: 1 - domain.new_tokens / domain.old_tokens for domain in domains}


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
