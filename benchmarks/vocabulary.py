"""What each part of lexel-52k gains or costs, beside a plain BPE of the same size.

    python -m benchmarks.vocabulary [MORE FILES...]

The first run trains three other vocabularies on ../shared/corpus/train, and takes minutes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import tokenizers
from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

import lexel
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import read_documents
from lexel.pipeline.patterns import LLAMA3
from lexel.tokenizer import from_definition, runtime_of
from lexel.train import train
from lexel.train.id_layout import with_phrases
from lexel.train.recipe import DOMAINS
from lexel.train.scores import morpheme_scores, read_gold, usage_by_domain

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="text from other sources")
    parser.add_argument("--work", type=Path, default=ROOT / "build/vocabulary")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    built_in = lexel.load("lexel-52k")
    rows = {
        "plain BPE": plain_bpe(arguments.work / "plain.json"),
        "SmolLM3": lexel.load("HuggingFaceTB/SmolLM3-3B"),
        "lexel-52k": built_in,
        "without f-grams": cut_short(built_in, 50_512),
        "without f-grams or domains": cut_short(built_in, 42_512),
        "without the morpheme rule": without_morphemes(arguments.work),
        "plain BPE with integers": train(corpus("train"), arguments.work / "integers", plain=True),
    }
    usages = usage_by_domain(list(rows.values()), find_sources([*corpus("eval"), *arguments.files]))
    gold = read_gold(SHARED / "morphology/eng.word.dev.tsv")
    print("| vocabulary |", " | ".join(usages), "| mean of the five | F1 |")
    plain = (f"{found[0].figures()['bytes_per_token']:.3f}" for found in usages.values())
    print("| plain BPE, in bytes per token |", " | ".join(plain), "| | |")
    for row, (name, tok) in enumerate(rows.items()):
        ratios = [found[0].counts.sum() / found[row].counts.sum() for found in usages.values()]
        figures = [*ratios, sum(ratios[: len(DOMAINS)]) / len(DOMAINS)]
        figures.append(morpheme_scores(tok, gold)["f1"])
        print(f"| {name} |", " | ".join(f"{figure:.3f}" for figure in figures), "|")


if __name__ == "__main__":
    main()
