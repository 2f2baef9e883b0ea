"""Gate 1, which decides whether an adapted model is good enough by the recipe's thresholds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from lexel.adapt.recipe import Thresholds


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
