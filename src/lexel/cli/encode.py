"""lexel encode"""

from collections.abc import Callable
from typing import Annotated

import typer

from lexel.cli._conversations import ChatOption, encode_conversations, read_conversations
from lexel.cli._input import FilesArgument, RawOption, TextOption, read_texts
from lexel.cli._options import (
    JsonOption,
    NoSpecialTokensOption,
    PlainOption,
    TokenizerOption,
    open_tokenizer,
)
from lexel.cli._terminal import paint, printable
from lexel.cli._tokens import print_ids, print_json, print_table


def command(
    files: FilesArgument = None,
    text: TextOption = None,
    tokenizer: TokenizerOption = None,
    show_ids: Annotated[
        bool, typer.Option("--show-ids", help="Print a table of the ids and their tokens.")
    ] = False,
    show_domains: Annotated[
        bool, typer.Option("--show-domains", help="Print that table with each token's domain.")
    ] = False,
    as_json: JsonOption = False,
    plain: PlainOption = False,
    no_special_tokens: NoSpecialTokensOption = False,
    max_tokens: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Give only the first N ids.")
    ] = None,
    raw: RawOption = False,
    chat: ChatOption = False,
) -> None:
    """Turn text into ids, one line for each input."""
    texts = (
        read_conversations(files, text, plain, raw) if chat else read_texts(files, text, raw=raw)
    )
    tok = open_tokenizer(tokenizer)
    lists: dict[str, Callable[[int], object]] = {"ids": int}
    if show_ids or show_domains:
        lists["tokens"] = lambda id: (tok.id_to_token(id) or b"").decode(errors="backslashreplace")
    if show_domains:
        lists["domains"] = tok.domain_of
    if chat:
        encode_conversations(tok, texts, lists=lists, as_json=as_json, max_tokens=max_tokens)
        return
    for name, data in texts:
        ids = tok.encode_fast(
            data, add_special_tokens=not no_special_tokens, plain=plain, max_tokens=max_tokens
        ).data
        if as_json:
            print_json(name, ids, lists)
        elif show_ids or show_domains:
            if files and len(files) > 1:
                print(paint(printable(name), "underline"))
            print_table(tok, ids, domains=show_domains)
        else:
            print_ids(ids)
