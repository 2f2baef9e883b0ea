"""The figures of `lexel compare`: how short tokenizers make a text, and where they cut words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from lexel._support.extras import require
from lexel._support.files import read_text, writing
from lexel.corpus.read.gaps import one_warning
from lexel.corpus.read.inputs import Source
from lexel.errors import FormatError, InputError
from lexel.tokenizer import Tokenizer
from lexel.train.documents import Document, map_documents

_CHART_FORMATS = ("svg", "png", "pdf")

Gold = list[list[str]]  # the right cuts: each word as a list of morphs, such as ["un", "do"]


@dataclass(frozen=True)
class Usage:
    """One tokenizer on one text."""

    bytes: int
    words: int  # runs of anything but ASCII whitespace
    counts: NDArray[np.int64]  # how often each id was used

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.bytes + other.bytes, self.words + other.words, self.counts + other.counts)

    def figures(self) -> dict[str, float]:
        tokens = int(self.counts.sum())
        return {
            "bytes": self.bytes,
            "tokens": tokens,
            "bytes_per_token": self.bytes / max(tokens, 1),
            "tokens_per_word": tokens / max(self.words, 1),
            "vocabulary_used": int(np.count_nonzero(self.counts)) / len(self.counts),
        }


@one_warning()
def usage_by_domain(
    tokenizers: Sequence[Tokenizer], files: Sequence[Source], field: str = "text"
) -> dict[str, list[Usage]]:
    """Each tokenizer's usage in each domain."""
    usages: dict[str, list[Usage]] = {}
    for file, domain in zip(files, _domains(files), strict=True):
        for found in map_documents(partial(_usages, tokenizers), [file], None, field):
            if domain in usages:
                found = [a + b for a, b in zip(usages[domain], found, strict=True)]
            usages[domain] = found
    with_text = {domain: found for domain, found in usages.items() if found[0].words}
    if not with_text:
        raise InputError(f"{files[0].name}: no text to compare on")
    return with_text


def _domains(files: Sequence[Source]) -> list[str]:
    """Each file's name up to its first dot, or its folder's if several folders use one name."""
    paths = [PurePath(file.path) for file in files]
    names = [path.name.lstrip(".").partition(".")[0] for path in paths]
    folders = [path.parent.name for path in paths]
    is_ambiguous = len(set(zip(folders, names, strict=True))) > len(set(names))
    return folders if is_ambiguous else names


def _usages(tokenizers: Sequence[Tokenizer], documents: Iterable[Document]) -> list[Usage]:
    texts = [text for _, text in documents]
    size, words = sum(map(len, texts)), sum(len(text.split()) for text in texts)
    batches = ((tok, tok.encode_batch(texts, add_special_tokens=False)) for tok in tokenizers)
    return [Usage(size, words, np.bincount(b.ids, minlength=tok.vocab_size)) for tok, b in batches]


def read_gold(path: Path) -> Gold:
    """The ASCII words of a SIGMORPHON 2022 file whose morphs join to the word."""
    gold = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        word, *rest = (column.strip().strip('"') for column in line.split("\t"))
        if word and not rest:
            raise FormatError(f"{path} line {number}: not a word, a tab and morphs (un @@do)")
        morphs = rest[0].split(" @@") if word else []
        if word and word.isascii() and "".join(morphs) == word:
            gold.append(morphs)
    if not gold:
        raise FormatError(f"{path}: no ASCII word whose morphs (un @@do) join to the word")
    return gold


def morpheme_scores(tok: Tokenizer, gold: Gold) -> dict[str, float]:
    """Token boundaries against morpheme boundaries, inside words that follow a space."""
    sizes = [len(token) for token in tok.vocabulary()]
    rows = tok.encode_batch([" " + "".join(morphs) for morphs in gold], add_special_tokens=False)
    right = found = wanted = 0
    for morphs, ids in zip(gold, rows.tolist(), strict=True):
        # Offsets are counted from the word's end, since a tokenizer may add a space at its start.
        inside = set(range(1, sum(map(len, morphs))))
        ours = inside.intersection(accumulate(sizes[id] for id in reversed(ids)))
        theirs = inside.intersection(accumulate(map(len, reversed(morphs))))
        right, found, wanted = right + len(ours & theirs), found + len(ours), wanted + len(theirs)
    return {
        "words": len(gold),
        "precision": right / max(found, 1),
        "recall": right / max(wanted, 1),
        "f1": 2 * right / max(found + wanted, 1),
    }


def check_chart_path(path: Path) -> None:
    if path.suffix.lower()[1:] not in _CHART_FORMATS:
        raise InputError(f"{path}: a chart's name must end in .{', .'.join(_CHART_FORMATS)}")
    require("train", "matplotlib")


def draw_chart(bytes_per_token: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """A bar chart of `bytes_per_token`, which is by tokenizer, and then by domain."""
    import matplotlib
    from matplotlib.figure import Figure

    domains = list(next(iter(bytes_per_token.values())))
    thickness = 0.8 / len(bytes_per_token)
    height = min(1.5 + 0.25 * len(domains) * len(bytes_per_token), 100)
    with matplotlib.rc_context({"text.parse_math": False}):  # a name may hold dollar signs
        figure = Figure(figsize=(8, height), layout="constrained")
        axes = figure.subplots()
        groups = []
        for number, values in enumerate(bytes_per_token.values()):
            places = [row + (number + 0.5) * thickness - 0.4 for row in range(len(domains))]
            groups.append(axes.barh(places, list(values.values()), thickness))
            axes.bar_label(groups[-1], fmt="%.2f", padding=3, fontsize=8)
        axes.set_yticks(range(len(domains)), domains)
        axes.invert_yaxis()
        axes.set_xlabel("bytes per token (more is better)")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(groups, list(bytes_per_token), loc="outside upper center", ncols=2)
        with writing(path) as file:
            figure.savefig(file, format=path.suffix.lower()[1:])
