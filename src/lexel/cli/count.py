"""lexel count"""

import json
from functools import partial
from typing import Any

from lexel.cli._conversations import (
    ChatOption,
    assistant_share,
    count_conversations,
    read_conversations,
)
from lexel.cli._input import FilesArgument, RawOption, TextOption, read_texts
from lexel.cli._options import (
    JsonOption,
    NoSpecialTokensOption,
    PlainOption,
    TokenizerOption,
    open_tokenizer,
)
from lexel.cli._terminal import printable


def command(
    files: FilesArgument = None,
    text: TextOption = None,
    tokenizer: TokenizerOption = None,
    as_json: JsonOption = False,
    plain: PlainOption = False,
    no_special_tokens: NoSpecialTokensOption = False,
    raw: RawOption = False,
    chat: ChatOption = False,
) -> None:
    """Count the tokens in text."""
    texts = (
        read_conversations(files, text, plain, raw) if chat else read_texts(files, text, raw=raw)
    )
    tok = open_tokenizer(tokenizer)
    count = partial(tok.count, add_special_tokens=not no_special_tokens, plain=plain)
    counts: list[dict[str, Any]] = (
        list(count_conversations(tok, texts))
        if chat
        else [{"source": name, "count": count(data)} for name, data in texts]
    )
    total = sum(one["count"] for one in counts)
    if as_json:
        for one in counts:
            print(json.dumps(one))
    elif len(counts) == 1:
        print(f"{total}{assistant_share(counts)}")
    else:
        for one in counts:
            print(f"{one['count']:>{len(str(total))}} {printable(one['source'])}")
        print(f"{total} total{assistant_share(counts)}")
