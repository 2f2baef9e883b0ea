"""Chat beside transformers, on a conversation of 400 messages and about 100,000 tokens.

python -m benchmarks.chat
"""

import sys
from statistics import median

from transformers import AutoTokenizer

import lexel
from benchmarks.material import library_text, smollm3_folder, timed
from lexel.chat import Chat

MESSAGES = 400
TOKENS = 100_000
ROUNDS = 7


def conversations(tok: lexel.Tokenizer) -> list[list[dict[str, str]]]:
    """One for each round, of prose and code from Python's library that no other round has."""
    text = library_text()
    ids, size = tok.encode(text, plain=True), TOKENS // MESSAGES
    texts = (tok.decode(ids[start : start + size]) for start in range(0, len(ids), size))
    tok.clear_cache()
    roles = ["user", "assistant"] * (MESSAGES // 2) + ["user"]
    return [[{"role": role, "content": next(texts)} for role in roles] for _ in range(ROUNDS)]


def main() -> int:
    folder = smollm3_folder()
    tok, reference = lexel.load(folder), AutoTokenizer.from_pretrained(folder)
    chat = Chat(tok)
    full, appended = [], []
    for *history, question in conversations(tok):

        def encode(history=history):
            prompt = chat.encode(history)
            return prompt.ids, prompt.assistant_mask

        def encode_reference(history=history):
            found = reference.apply_chat_template(history, return_assistant_tokens_mask=True)
            return found["input_ids"], found["assistant_masks"]

        full.append((timed(encode), timed(encode_reference)))
        conversation = chat.conversation(history[:-1])
        conversation.prompt()

        def append(conversation=conversation, turn=(history[-1], question)):
            for message in turn:
                conversation.append(message)
            return conversation.prompt().ids

        def append_reference(messages=(*history, question)):
            return reference.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

        appended.append((timed(append), timed(append_reference)))

    if any(ours[1] != theirs[1] for ours, theirs in full + appended):
        print("error: the ids or masks differ from those of transformers", file=sys.stderr)
        return 1
    tokens = median(len(ours[1]) for ours, _ in appended)
    print(f"SmolLM3, {MESSAGES} messages, {tokens:,} tokens, median of {ROUNDS} conversations\n")
    print("| work | Lexel (ms) | transformers (ms) | ratio | target |\n|---|---|---|---|---|")
    for name, rounds, target in [
        ("encode, with the mask", full, 10),
        ("append a turn and get the prompt", appended, 25),
    ]:
        ours, theirs = (1000 * median(pair[side][0] for pair in rounds) for side in (0, 1))
        print(f"| {name} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.0f}× | {target}× |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
