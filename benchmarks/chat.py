"""Chat beside transformers, on conversations of about 10,000 and 100,000 tokens.

python -m benchmarks.chat
"""

import sys
from functools import partial
from statistics import mean, median

from transformers import AutoTokenizer

import lexel
from benchmarks.material import library_text, smollm3_folder, timed
from lexel.chat import Chat

SIZES = (10_000, 100_000)
MESSAGE_TOKENS = 250
ROUNDS = 7
TURNS = 6  # appended to each conversation; their mean counts, since some cost more than others


def conversations(tok: lexel.Tokenizer, tokens: int) -> list[list[dict[str, str]]]:
    """One for each round, of prose and code from Python's library that no other round has."""
    ids, size = tok.encode(library_text(), plain=True), MESSAGE_TOKENS
    texts = (tok.decode(ids[start : start + size]) for start in range(0, len(ids), size))
    tok.clear_cache()
    roles = ["user", "assistant"] * (tokens // size // 2 + TURNS // 2) + ["user"]
    return [[{"role": role, "content": next(texts)} for role in roles] for _ in range(ROUNDS)]


def measure(chat: Chat, reference, messages: list[dict[str, str]]) -> list[tuple[float, float]]:
    """Lexel's seconds and transformers', for a whole conversation and for one more turn."""
    start = len(messages) - 2 * TURNS
    history = messages[: start + TURNS - 1]

    def encode():
        prompt = chat.encode(history)
        return prompt.ids, prompt.assistant_mask

    def encode_reference():
        found = reference.apply_chat_template(history, return_assistant_tokens_mask=True)
        return found["input_ids"], found["assistant_masks"]

    conversation = chat.conversation(messages[:start])

    def append(end):
        for message in messages[end - 2 : end]:
            conversation.append(message)
        return conversation.prompt().ids

    def append_reference(end):
        found = reference.apply_chat_template(messages[:end], add_generation_prompt=True)
        return found["input_ids"]

    whole = [(timed(encode), timed(encode_reference))]
    conversation.prompt()
    # One side after the other, or each would pay for tidying the memory that the other has freed.
    ends = range(start + 2, len(messages) + 1, 2)
    sides = ([timed(partial(work, end)) for end in ends] for work in (append, append_reference))
    turns = list(zip(*sides, strict=True))
    if any(ours[1] != theirs[1] for ours, theirs in whole + turns):
        sys.exit("error: the ids or masks differ from those of transformers")
    return [
        (mean(ours[0] for ours, _ in pairs), mean(theirs[0] for _, theirs in pairs))
        for pairs in (whole, turns)
    ]


def main() -> None:
    folder = smollm3_folder()
    tok, reference = lexel.load(folder), AutoTokenizer.from_pretrained(folder)
    chat = Chat(tok)
    print(f"SmolLM3, median of {ROUNDS} conversations\n")
    print("| work | tokens | Lexel (ms) | transformers (ms) | ratio |\n|---|---|---|---|---|")
    for tokens in SIZES:
        rounds = [measure(chat, reference, one) for one in conversations(tok, tokens)]
        for n, work in enumerate(["encode, with the mask", "append a turn and get the prompt"]):
            ours, theirs = (1000 * median(one[n][side] for one in rounds) for side in (0, 1))
            print(f"| {work} | {tokens:,} | {ours:.2f} | {theirs:.0f} | {theirs / ours:.0f}× |")


if __name__ == "__main__":
    main()
