"""`make demo`: show a sample's tokens, then encode real text, time it and check the round trip."""

import sys
import sysconfig
import time
from pathlib import Path

import numpy  # noqa: F401  (imported now, so that its import is not timed as encoding)

import lexel
from lexel.cli._terminal import paint
from lexel.cli._tokens import quoted
from lexel.tokenizer import runtime_of

SOURCES = ("lexel-52k", "HuggingFaceTB/SmolLM3-3B")
SAMPLE = (
    "The fox counted 20481 stars.",
    "Le renard a compté les étoiles.",
    "Лиса считала звёзды.",
    "狐狸数星星。",
    "عدّ الثعلب النجوم.",
    "लोमड़ी ने तारे गिने।",
    "fn sum(xs: &[u8]) -> u8 { 0 } // 🦊",
)


def standard_library(n_bytes: int = 8_000_000) -> list[bytes]:
    """Some of Python's own source: real text that every machine has."""
    root = Path(sysconfig.get_path("stdlib"))
    texts = []
    for path in [*sorted(root.glob("*.py")), *sorted(root.glob("*/*.py"))]:
        if n_bytes > 0 and path.parent.name != "site-packages":
            texts.append(path.read_bytes())
            n_bytes -= len(texts[-1])
    return texts


def show_tokens(tok: lexel.Tokenizer) -> None:
    for line in SAMPLE:
        ids = tok.encode(line)
        tokens = [quoted(tok.id_to_token(id) or b"")[1:-1] for id in ids]
        print(" ", paint("|", "dim").join(tokens))
        print(" ", paint(" ".join(map(str, ids)), "cyan"))


def measure(tok: lexel.Tokenizer, texts: list[bytes]) -> None:
    megabytes = sum(map(len, texts)) / 1e6
    began = time.perf_counter()
    batch = tok.encode_batch(texts, threads=1)
    seconds = time.perf_counter() - began
    if any(tok.decode_bytes(batch[row]) != text for row, text in enumerate(texts)):
        sys.exit("error: the ids did not decode to the text that they came from")
    print(
        f"\n  text             {megabytes:.1f} MB of Python's standard library, {len(texts)} files"
        f"\n  tokens           {len(batch.ids):,}"
        f"\n  speed            {megabytes / seconds:,.0f} MB/s on one core, first pass"
        f"\n  instruction set  {runtime_of(tok).kernel.instruction_set}"
        "\n  round trip       exact\n"
    )


def main() -> None:
    texts = standard_library()
    shown = 0
    for source in SOURCES:
        try:
            tok = lexel.load(source)
        except lexel.LexelError as error:
            print(f"Skipping {source}: {error}\n")
            continue
        print(paint(f"{source}: {tok.vocab_size:,} tokens\n", "bold"))
        show_tokens(tok)
        measure(tok, texts)
        shown += 1
    if not shown:
        sys.exit("error: no tokenizer could be loaded")


if __name__ == "__main__":
    main()
