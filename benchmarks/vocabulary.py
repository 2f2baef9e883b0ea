"""The built-in vocabularies on other sources, and what each part of lexel-52k gains or costs.

    python -m benchmarks.vocabulary [MORE FILES...]

For the second table, the first run trains three other vocabularies on ../shared/corpus/train,
which takes minutes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import tokenizers
from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

import lexel
from benchmarks.material import read_documents
from lexel.corpus.read.inputs import find_sources
from lexel.pipeline.patterns import LLAMA3
from lexel.tokenizer import BUILT_IN, from_definition, runtime_of
from lexel.train import train
from lexel.train.id_layout import with_phrases
from lexel.train.recipe import DOMAINS
from lexel.train.scores import morpheme_scores, read_gold, usage_by_domain

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"


def corpus(part: str) -> list[Path]:
    return [SHARED / "corpus" / part / f"{domain}.jsonl.zst" for domain in DOMAINS]


def plain_bpe(path: Path) -> lexel.Tokenizer:
    if not path.exists():
        tok = tokenizers.Tokenizer(tokenizers.models.BPE())
        split = Split(tokenizers.Regex(LLAMA3), "isolated")
        tok.pre_tokenizer = Sequence([split, ByteLevel(add_prefix_space=False, use_regex=False)])
        tok.decoder = tokenizers.decoders.ByteLevel()
        texts = (text for array in read_documents(corpus("train")) for text in array.to_pylist())
        options = {"vocab_size": 52_000, "initial_alphabet": ByteLevel.alphabet()}
        tok.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(**options))
        tok.save(str(path))
    return lexel.load(path)


def without_morphemes(work: Path) -> lexel.Tokenizer:
    recipe = (ROOT / "recipes/lexel-52k.toml").read_text("utf-8")
    recipe = recipe.replace("../../shared", SHARED.as_posix())
    (work / "free.toml").write_text(recipe.replace("strength = 5", "strength = 0"), "utf-8")
    return train(work / "free.toml", work / "free")


def cut_short(tok: lexel.Tokenizer, size: int) -> lexel.Tokenizer:
    """`tok` without its f-grams, or any other id from `size` on."""
    definition = with_phrases(runtime_of(tok).definition, [])
    tokens, ids = definition.model.tokens, definition.model.ids
    merges = [(a, b) for a, b in definition.model.merges if ids[f"{tokens[a]}{tokens[b]}"] < size]
    model = replace(definition.model, tokens=tokens[:size], merges=tuple(merges))
    return from_definition(replace(definition, model=model))


def print_table(rows: dict[str, lexel.Tokenizer], files: list[Path]) -> None:
    """Bytes per token, as a ratio to the first row's."""
    usages = usage_by_domain(list(rows.values()), find_sources(files))
    gold = read_gold(SHARED / "morphology/eng.word.dev.tsv")
    print("| vocabulary |", " | ".join(usages), "| mean of the five | F1 |")
    first = (f"{found[0].figures()['bytes_per_token']:.3f}" for found in usages.values())
    print(f"| {next(iter(rows))}, in bytes per token |", " | ".join(first), "| | |")
    for row, (name, tok) in enumerate(rows.items()):
        ratios = [found[0].counts.sum() / found[row].counts.sum() for found in usages.values()]
        figures = [*ratios, sum(ratios[: len(DOMAINS)]) / len(DOMAINS)]
        figures.append(morpheme_scores(tok, gold)["f1"])
        print(f"| {name} |", " | ".join(f"{figure:.3f}" for figure in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="text from other sources")
    parser.add_argument("--work", type=Path, default=ROOT / "build/vocabulary")
    parser.add_argument("--no-training", action="store_true", help="only the first table")
    arguments = parser.parse_args()
    shipped = {name: lexel.load(name) for name in (SMOLLM3, *BUILT_IN)}
    print_table(shipped, [*corpus("other"), SHARED / "corpus/other/chat.jsonl.zst"])
    if arguments.no_training:
        return
    arguments.work.mkdir(parents=True, exist_ok=True)
    built_in = shipped["lexel-52k"]
    rows = {
        "plain BPE": plain_bpe(arguments.work / "plain.json"),
        "SmolLM3": shipped[SMOLLM3],
        "lexel-52k": built_in,
        "without f-grams": cut_short(built_in, 50_512),
        "without f-grams or domains": cut_short(built_in, 42_512),
        "without the morpheme rule": without_morphemes(arguments.work),
        "plain BPE with integers": train(corpus("train"), arguments.work / "integers", plain=True),
    }
    print_table(rows, [*corpus("eval"), *arguments.files])


if __name__ == "__main__":
    main()
