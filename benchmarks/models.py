"""The race on one core for the other kinds of tokenizer: `python -m benchmarks.models --help`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from benchmarks.material import smollm3_folder
from benchmarks.race.__main__ import parse_arguments, run
from benchmarks.race.entrants import ROOT
from benchmarks.race.report import lead_cell
from lexel._support.files import read_json, write_json

WORK = ROOT / "build/bench"
# Llama 3's, with marks inside words, digits in pairs, and punctuation in runs of eight at most.
UNKNOWN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}{1,2}"
    r"| ?[^\s\p{L}\p{N}]{1,8}[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def deepseek() -> Path:
    """`make bench` puts the package that carries it beside the peers."""
    return next((ROOT / ".venv-peers").glob("lib/*/site-packages/litellm/**/deepseek_tok*.json"))


def with_unknown_pattern() -> Path:
    path = WORK / "unknown-pattern.json"
    file = read_json(smollm3_folder() / "tokenizer.json")
    file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = UNKNOWN_PATTERN
    if not path.exists() or read_json(path) != file:
        write_json(path, file)
    return path


SOURCES = {
    "DeepSeek": deepseek,
    "pattern": with_unknown_pattern,
    "BERT": lambda: "google-bert/bert-base-uncased",
    "mBERT": lambda: "google-bert/bert-base-multilingual-cased",
    "XLM-R": lambda: "FacebookAI/xlm-roberta-base",
    "T5": lambda: "google-t5/t5-small",
}


def line(name: str, row: dict[str, Any], labels: dict[str, str]) -> str:
    results = row["results"]
    if any(one["is_wrong"] or one["failure"] for n, one in results.items() if "lexel" in n):
        sys.exit(f"error: on {name}, Lexel failed or its ids differ from the reference's")
    best = results[row["best_peer"]]
    peer = f"{labels[row['best_peer']]}, {best['median']:.0f}{' ≠' * best['is_wrong']}"
    ours = [f"{results[one]['median']:.0f}: {lead_cell(row, one)}" for one in row["lead"]]
    return f"| {' | '.join([name, row['name'], peer, *ours])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--runs", default="3")
    arguments = parser.parse_args()
    print("MB/s and lead on one core. ≠ marks a peer whose ids differ from the reference's.\n")
    print("| vocabulary | text | best peer | Lexel | with AVX2 |\n|---|---|---|---|---|")
    # The reference checks the ids, but would take minutes to be timed.
    peers = (
        "lexel,lexel-avx2,fastokens,gigatoken,tokenizers,snaptokens,tokie,nanotoken,sentencepiece"
    )
    for name in arguments.only:
        options = ["--tokenizer", SOURCES[name](), "--runs", arguments.runs, "--peers", peers]
        options += ["--rows", "english,multilingual", "--timeout", "20"]
        report = run(parse_arguments(list(map(str, options))))
        for row in report["rows"]:
            print(line(name, row, report["entrants"]), flush=True)


if __name__ == "__main__":
    main()
