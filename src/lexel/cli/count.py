import json
from collections.abc import Iterable
from functools import partial
from typing import Any

import lexel.chat
from lexel.cli import _shared as shared
from lexel.cli._input import prompts_by_input, read_to_encode
from lexel.cli._terminal import out, paint, printable
from lexel.cli._tokens import ASSISTANT_STYLE


def command(
    files: shared.Files = None,
    text: shared.Text = None,
    tokenizer: shared.Tokenizer = None,
    as_json: shared.Json = False,
    plain: shared.Plain = False,
    no_special_tokens: shared.NoSpecialTokens = False,
    raw: shared.Raw = False,
    chat: shared.Chat = False,
) -> None:
    """Count the tokens in text."""
    inputs = read_to_encode(files, text, chat=chat, plain=plain, raw=raw)
    tok = shared.open_tokenizer(tokenizer)
    if chat:
        counts = [_count_prompts(name, prompts) for name, prompts in prompts_by_input(tok, inputs)]
    else:
        count = partial(tok.count, add_special_tokens=not no_special_tokens, plain=plain)
        counts = [{"source": name, "count": count(data)} for name, data in inputs]
    total = sum(one["count"] for one in counts)
    share = ""
    if chat and out.is_terminal:  # a pipe gets the bare number
        by_assistant = sum(one["assistant"] for one in counts)
        share = paint(f" ({by_assistant} by the assistant)", ASSISTANT_STYLE)
    if as_json:
        for one in counts:
            print(json.dumps(one))
    elif len(counts) == 1:
        print(f"{total}{share}")
    else:
        for one in counts:
            print(f"{one['count']:>{len(str(total))}} {printable(one['source'])}")
        print(f"{total} total{share}")


def _count_prompts(name: str, prompts: Iterable[tuple[str, "lexel.chat.Prompt"]]) -> dict[str, Any]:
    counts = [(len(prompt.ids), sum(prompt.assistant_mask)) for _, prompt in prompts]
    total, masked = map(sum, zip(*counts, strict=True))
    return {"source": name, "count": total, "assistant": masked, "conversations": len(counts)}
