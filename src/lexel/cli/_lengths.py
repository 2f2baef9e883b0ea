"""The spread of documents' lengths, for choosing a model's length."""

from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import Any

_BAR = 40  # characters
_MOST_BARS = 10


def summary(lengths: Counter[int]) -> dict[str, Any]:
    """`lengths` says how many documents have each length."""
    ordered, total = sorted(lengths), lengths.total()
    ranks = list(accumulate(map(lengths.__getitem__, ordered)))

    def nth(rank: int) -> int:
        return ordered[bisect_left(ranks, rank)] if total else 0

    middle = nth((total + 1) // 2) + nth(total // 2 + 1)
    # Lengths are chosen from the powers of two, so those are the bars' ends.
    bars: Counter[int] = Counter()
    highest = max(nth(total) - 1, 0).bit_length()
    for length, documents in lengths.items():
        bars[max(max(length - 1, 0).bit_length(), highest - _MOST_BARS + 1)] += documents
    return {
        "documents": total,
        "median": middle / 2 if middle % 2 else middle // 2,
        "p95": nth(-(-95 * total // 100)),
        "max": nth(total),
        "histogram": [
            {"up_to": 1 << power, "documents": bars[power]}
            for power in range(min(bars, default=1), highest + 1)
        ],
    }


def print_summary(facts: dict[str, Any]) -> None:
    labels = {"documents": "documents", "median": "median", "p95": "95th percentile"}
    for key, label in (labels | {"max": "maximum"}).items():
        print(f"{label:<15} {facts[key]:>9}")
    if not (bars := facts["histogram"]):
        return
    print(f"\n{'up to':>9} {'documents':>10} {'that fit':>9}")
    most, within = max(bar["documents"] for bar in bars), 0
    for bar in bars:
        within += (documents := bar["documents"])
        share = 1000 * within // facts["documents"] / 1000  # down, so that 100% means all
        line = (
            f"{bar['up_to']:>9} {documents:>10} {share:>9.1%}  {'#' * -(-_BAR * documents // most)}"
        )
        print(line.rstrip())
