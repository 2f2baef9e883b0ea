"""The drop-in classes beside the classes that they replace.

python -m benchmarks.switching
"""

import sys
from collections.abc import Mapping
from statistics import median
from typing import Any

import tiktoken
import transformers

import lexel
from benchmarks.material import library_text, smollm3_folder, timed
from lexel import compat
from lexel.pipeline import patterns

ROUNDS = 3
TEXTS = 256
OTHERS = {"BERT": "google-bert/bert-base-uncased", "XLM-R": "FacebookAI/xlm-roberta-base"}

TENSORS = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
TRANSFORMERS = {
    "`tok(text)`, one at a time": lambda tok, texts: [tok(text).input_ids for text in texts],
    "`tok(texts)`": lambda tok, texts: tok(texts),
    "padded and truncated tensors": lambda tok, texts: tok(texts, **TENSORS),
    "the same, of pairs": lambda tok, texts: tok(texts[::2], texts[1::2], **TENSORS),
    "with offsets": lambda tok, texts: tok(texts, return_offsets_mapping=True),
    "100 characters of each": lambda tok, texts: tok([text[:100] for text in texts]),
}
CHAT = {
    "`apply_chat_template`, one at a time": lambda tok, texts: [
        tok.apply_chat_template([{"role": "user", "content": text}]).input_ids for text in texts
    ],
}
TIKTOKEN = {
    "`encode`, one at a time": lambda encoding, texts: list(map(encoding.encode, texts)),
    "`encode_batch`": lambda encoding, texts: encoding.encode_batch(texts),
}


def comparable(result: Any) -> Any:
    """A call's result as plain lists."""
    if isinstance(result, Mapping):
        return {name: comparable(column) for name, column in result.items()}
    return result.tolist() if hasattr(result, "tolist") else result


def main() -> int:
    text = library_text()
    folder = smollm3_folder()
    ids = {token: id for id, token in enumerate(lexel.load(folder).vocabulary()[:128_000])}
    ranks = {
        "mergeable_ranks": ids,
        "special_tokens": {"<|end|>": 128_000},
    }
    original = transformers.AutoTokenizer.from_pretrained
    swapped = compat.transformers.from_pretrained
    encodings = [
        m.Encoding("", pat_str=patterns.LLAMA3, **ranks) for m in (compat.tiktoken, tiktoken)
    ]
    races = [
        ("SmolLM3", TRANSFORMERS | CHAT, [swapped(folder), original(folder)]),
        *(
            (name, TRANSFORMERS, [swapped(model), original(model)])
            for name, model in OTHERS.items()
        ),
        (
            "stand-alone",
            TRANSFORMERS | CHAT,
            [compat.AutoTokenizer.from_pretrained(folder), original(folder)],
        ),
        ("tiktoken", TIKTOKEN, encodings),
    ]
    print(f"{TEXTS} new texts of 800 characters a round, median of {ROUNDS} rounds\n")
    print("| tokenizer | call | Lexel (ms) | the original (ms) | ratio |\n|---|---|---|---|---|")
    for title, calls, sides in races:
        unseen = (text[start : start + 800] for start in range(0, len(text), 800))
        for name, call in calls.items():
            for side in sides:
                call(side, ["Import and set up", "what the call needs."] * 2)
            seconds = []
            for _ in range(ROUNDS):
                texts = [next(unseen) for _ in range(TEXTS)]
                ours, theirs = (timed(lambda: call(side, texts)) for side in sides)  # noqa: B023
                if comparable(ours[1]) != comparable(theirs[1]):
                    print(f"error: the results of {name} differ", file=sys.stderr)
                    return 1
                seconds.append((ours[0], theirs[0]))
            mine, other = (1000 * median(column) for column in zip(*seconds, strict=True))
            print(f"| {title} | {name} | {mine:.1f} | {other:.0f} | {other / mine:.0f}× |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
