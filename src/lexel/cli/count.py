"""lexel count"""

import json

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
) -> None:
    """Count the tokens in text."""
    texts = read_texts(files, text, raw=raw)
    tok = open_tokenizer(tokenizer)
    counts = [
        (name, tok.count(data, add_special_tokens=not no_special_tokens, plain=plain))
        for name, data in texts
    ]
    total = sum(count for _, count in counts)
    if as_json:
        for name, count in counts:
            print(json.dumps({"source": name, "count": count}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, count in [*counts, ("total", total)]:
            print(f"{count:>{len(str(total))}} {printable(name)}")
