"""Time plain BPE training beside tokenizers and gigabpe, each in a fresh process.

    python -m benchmarks.training [FILES...]

All learn the same number of merges from the same text file, on every core. Lexel and tokenizers
split by Llama 3's pattern, gigabpe by GPT-2's. The row lexel-52k adds that layout's fixed tokens.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from lexel.corpus.read.inputs import find_sources
from lexel.pipeline.patterns import LLAMA3
from lexel.train.documents import map_documents
from lexel.train.recipe import Corpus, recipe_for

ROOT = Path(__file__).resolve().parent.parent
SIZE = 256 + recipe_for(Corpus("english"), plain=True).budgets["english"]

# Each is given the text file and a folder to save in.
PROGRAMS = {
    "lexel": f"""
from lexel.train import train
train(text, out, plain=True, vocab_size={SIZE})
""",
    "lexel-52k": """
from lexel.train import train
train(text, out, plain=True)
""",
    "gigabpe": f"""
import gigabpe
gigabpe.train_tokenizer([text], vocab_size={SIZE}, output=out + "/t.json", pretokenizer="bytelevel")
""",
    "tokenizers": f"""
from tokenizers import Regex, Tokenizer, models, trainers
from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split
tok = Tokenizer(models.BPE())
split = Split(Regex({LLAMA3!r}), "isolated")
tok.pre_tokenizer = Sequence([split, ByteLevel(add_prefix_space=False, use_regex=False)])
options = dict(vocab_size={SIZE}, initial_alphabet=ByteLevel.alphabet(), show_progress=False)
tok.train([text], trainers.BpeTrainer(**options))
tok.save(out + "/t.json")
""",
}
# The process's own peak: `ru_maxrss` would inherit this one's.
PEAK = 'print(next(l for l in open("/proc/self/status") if l.startswith("VmHWM")).split()[1])'


def measure(python: Path, program: str, text: Path) -> tuple[float, float, float]:
    """The seconds on the clock and of CPU, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as out:
        source = f"import sys\ntext, out = sys.argv[1:]\n{program}\n{PEAK}"
        start, before = time.perf_counter(), os.times()
        done = subprocess.run([python, "-c", source, text, out], capture_output=True, text=True)
        seconds, after = time.perf_counter() - start, os.times()
    if done.returncode:
        raise SystemExit(done.stderr)
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return seconds, cpu, int(done.stdout.split()[-1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", default=[ROOT.parent / "shared/corpus/train"])
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--peers-python", type=Path, default=ROOT / ".venv-peers/bin/python")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "corpus.txt")
        with text.open("wb") as file:
            for documents in map_documents(list, find_sources(arguments.files), None):
                file.writelines(document + b"\n" for _, document in documents)
        print(f"{text.stat().st_size / 1e6:.0f} MB of text, {SIZE - 256:,} merges")
        pythons = dict.fromkeys(PROGRAMS, Path(sys.executable))
        pythons["gigabpe"] = arguments.peers_python
        runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in arguments.only}
        for number in range(arguments.runs):  # in turns, so that a slow spell hits all alike
            for name in runs:
                if number == 0 or name != "tokenizers":  # which takes ten times as long
                    runs[name].append(measure(pythons[name], PROGRAMS[name], text))
    print("| trainer | seconds | of CPU | peak MB | time, as a ratio to the first row's |")
    print("|---|---|---|---|---|")
    for name, figures in runs.items():
        seconds, cpu, megabytes = map(median, zip(*figures, strict=True))
        pairs = zip(figures, runs[arguments.only[0]], strict=False)
        ratios = [own[0] / first[0] for own, first in pairs]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f} | {spread} |")


if __name__ == "__main__":
    main()
