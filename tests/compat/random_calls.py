"""Arguments for a call to a transformers tokenizer."""

from tests.random_text import random_text

MARKERS = [" <mask>", " [MASK]", "<|endoftext|>", "<|im_end|>", "<think>", "</s>", "   "]
OPTIONS = {
    "add_special_tokens": [False],
    "padding": [True, True, "longest", "max_length", "do_not_pad"],
    "truncation": [True, True, False, "only_first", "only_second"],
    "max_length": [5, 8, 12, 16, 33],
    "stride": [1, 2],
    "pad_to_multiple_of": [4],
    "padding_side": ["left", "right"],
    "return_tensors": ["pt", "np"],
    "return_token_type_ids": [True],
    "return_attention_mask": [False],
    "return_overflowing_tokens": [True],
    "return_special_tokens_mask": [True],
    "return_offsets_mapping": [True],
    "return_length": [True],
}


def random_call(rng):
    usual = ["padding", "truncation", "max_length", "return_tensors"]
    names = rng.sample(usual, rng.randint(0, 4)) + rng.sample(list(OPTIONS), rng.choice([0, 1, 4]))
    options = {name: rng.choice(OPTIONS[name]) for name in names}
    if options.get("padding") == "max_length":
        options.setdefault("max_length", 24)
    if "return_overflowing_tokens" in options:
        options["max_length"] = max(options.get("max_length", 0), 8)
    if options.get("return_tensors") == "pt" and rng.random() < 0.9:
        options.setdefault("padding", True)
    words = rng.random() < 0.15

    def text():
        texts = [random_text(rng, 3 if words else 14, MARKERS) for _ in range(rng.randint(1, 5))]
        if options.get("return_tensors") == "pt":
            texts[0] += "x"  # after an empty first row, torch drops the others without a word
        return texts if words else texts[0]

    size = rng.choice([0, 1, 4])
    texts = [
        [text() for _ in range(size)] if size else text() for _ in range(rng.choice([1, 1, 2]))
    ]
    if size and len(texts) == 2 and rng.random() < 0.3:
        texts = [list(zip(*texts, strict=True))]
    return texts, options | ({"is_split_into_words": True} if words else {})
