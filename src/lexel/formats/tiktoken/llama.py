"""Meta's rank files, whose pattern and special tokens are in the `llama-models` package."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace

from lexel.definition import Definition, PostProcessor, Settings


@dataclass(frozen=True)
class Llama:
    pattern: str
    names: str  # of the special tokens in order; "kind:2-5" is the reserved tokens 2 to 5 of a kind
    pad: str
    stops: tuple[str, ...]

    def special_tokens(self, first_id: int) -> dict[str, int]:
        names = []
        for name in self.names.split():
            kind, is_reserved, span = name.partition(":")
            if is_reserved:
                first, last = map(int, span.split("-"))
                start = f"{kind}_reserved_special_token".lstrip("_")
                names += [f"{start}_{n}" for n in range(first, last + 1)]
            else:
                names.append(name)
        return {f"<|{name}|>": id for id, name in enumerate(names, first_id)}

    def completed(self, definition: Definition) -> Definition:
        """`definition`, with BOS before each text, and the ids that end a reply."""
        ids = {token.content[2:-2]: token.id for token in definition.rules.added}
        named = {"bos": ids["begin_of_text"], "eos": ids["end_of_text"], "pad": ids[self.pad]}
        rules = replace(definition.rules, post_processor=PostProcessor.around((named["bos"],), ()))
        return Definition(
            definition.model, rules, Settings(named, tuple(map(ids.__getitem__, self.stops)))
        )


# By the SHA-256 of the file as it is published.
_PUBLISHED = {
    "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55": Llama(
        "llama3",
        "begin_of_text end_of_text :0-1 finetune_right_pad_id step_id start_header_id "
        "end_header_id eom_id eot_id python_tag image :2-245",
        pad="finetune_right_pad_id",
        stops=("eom_id", "eot_id"),
    ),
    "d0bdbaf59b0762c8c807617e2d8ea51420eb1b1de266df2495be755c8e0ed6ed": Llama(
        "o200k_base",
        "begin_of_text end_of_text fim_prefix fim_middle fim_suffix header_start header_end eom "
        "eot step text_post_train:0-5 python_start python_end finetune_right_pad "
        "text_post_train:8-68 image_start image_end vision:0-1 tile_x_separator tile_y_separator "
        "vision:2-5 image vision:6-6 patch vision:7-1047 reasoning:0-7 reasoning_thinking_start "
        "reasoning_thinking_end :0-903",
        pad="finetune_right_pad",
        stops=("eom", "eot"),
    ),
}


def recognise(ranks: Mapping[bytes, int]) -> Llama | None:
    """The Llama that has just these ranks, however their file was saved."""
    lines = (b"%s %d\n" % (b64encode(t), ranks[t]) for t in sorted(ranks, key=ranks.__getitem__))
    return _PUBLISHED.get(hashlib.sha256(b"".join(lines)).hexdigest())
