"""The time that vLLM's server takes to turn a long request into ids, with and without Lexel.

python -m benchmarks.vllm
"""

import sys
from statistics import median

from benchmarks.material import library_text, timed
from tests.integrations.vllm_server import serving

ROUNDS = 7  # so many that the text lasts
CHARACTERS = 200_000


def as_messages(text: str, count: int) -> list[dict[str, str]]:
    size = len(text) // count
    return [
        {"role": ("user", "assistant")[n % 2], "content": text[n * size : (n + 1) * size]}
        for n in range(count)
    ]


BODIES = {
    "a prompt": lambda text: {"prompt": text},
    "one message": lambda text: {"messages": as_messages(text, 1)},
    "101 messages": lambda text: {"messages": as_messages(text, 101)},
}


def main() -> int:
    whole = library_text()
    unseen = (whole[start : start + CHARACTERS] for start in range(0, len(whole), CHARACTERS))
    print(f"/tokenize, {CHARACTERS:,} new characters a round, median of {ROUNDS} rounds\n")
    print("| request | tokens | `lexel` (ms) | `hf` (ms) | ratio |\n|---|---|---|---|---|")
    with serving("lexel") as ours, serving("hf") as theirs:
        for name, body_of in BODIES.items():
            figures = []
            for _ in range(ROUNDS):
                body = body_of(next(unseen))
                mine, other = (timed(lambda: post("/tokenize", **body)) for post in (ours, theirs))  # noqa: B023
                if mine[1] != other[1]:
                    print(f"error: the results for {name} differ", file=sys.stderr)
                    return 1
                figures.append((mine[1][1].get("count", 0), 1000 * mine[0], 1000 * other[0]))
            count, ms, their_ms = map(median, zip(*figures, strict=True))
            print(f"| {name} | {count:,} | {ms:.1f} | {their_ms:.0f} | {their_ms / ms:.1f}× |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
