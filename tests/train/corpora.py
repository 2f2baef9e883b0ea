"""Small made-up corpora with known morphemes, and recipes for them."""

import json
import random

_SYLLABLES = [a + b + c for a in "bdfgkmpvz" for b in "aou" for c in "bkmpt"]
STEMS = random.Random(0).sample([a + b for a in _SYLLABLES for b in _SYLLABLES], 60)
SUFFIXES = ("", "", "s", "ing", "ed", "less")


def prose(seed, sentences=40):
    rng = random.Random(seed)

    def word():
        return STEMS[int(len(STEMS) * rng.random() ** 2)] + rng.choice(SUFFIXES)

    links = ("of the", "in the", "and", "as well as", "is a", "to be", "of 1990", "café")
    return " ".join(
        f"The {word()} {rng.choice(links)} {word()}, {rng.choice(links)} {word()}."
        for _ in range(sentences)
    )


def code(seed, lines=40):
    rng = random.Random(seed)
    forms = ("fn {0}_{1}() -> u8 {{\n", "    self.{0}::<{1}>(0..=9);\n", "    _ => {0}||{1},\n}}\n")
    return "".join(rng.choice(forms).format(*rng.sample(STEMS, 2)) for _ in range(lines))


def jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def documents(make, count=24):
    return [{"text": make(seed), "source": f"book {seed % 3}"} for seed in range(count)]


RECIPE = """
skills = ["orchestrator", "math", "code", "debug", "finance", "law"]
special_tokens = ["<|tool_pause|>"]

[budget]
english = 260
code = 60
fgram = 12

[morphemes]
exempt = 30

[[corpus]]
domain = "english"
files = "english.jsonl"
source_field = "source"

[[corpus]]
domain = "code"
files = ["code*.jsonl"]
weight = 0.5
"""


def recipe_in(folder, text=RECIPE):
    jsonl(folder / "english.jsonl", documents(prose))
    jsonl(folder / "code.jsonl", documents(code))
    (folder / "recipe.toml").write_text(text, "utf-8")
    return folder / "recipe.toml"


def saved_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
