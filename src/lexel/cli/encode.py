from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from lexel.cli import _shared as shared
from lexel.cli._data import (
    check_chat_options,
    find_inputs,
    prompts_by_input,
    texts_in,
    warn_of_repeated,
)
from lexel.cli._input import Text, as_utf8
from lexel.cli._terminal import paint, printable
from lexel.cli._tokens import print_ids, print_json, print_table
from lexel.corpus.read.gaps import one_warning


@one_warning()
def command(
    files: shared.Files = None,
    text: shared.Text = None,
    tokenizer: shared.Tokenizer = None,
    show_ids: Annotated[
        bool, typer.Option("--show-ids", help="Print a table of the ids and their tokens.")
    ] = False,
    show_domains: Annotated[
        bool, typer.Option("--show-domains", help="Print that table with each token's domain.")
    ] = False,
    as_json: shared.Json = False,
    plain: shared.Plain = False,
    no_special_tokens: shared.NoSpecialTokens = False,
    max_tokens: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Give only the first N ids.")
    ] = None,
    raw: shared.Raw = False,
    chat: shared.Chat = False,
    field: shared.DataField = None,
    read_as: shared.ReadAs = None,
) -> None:
    """Turn text into ids, one line for each input or record."""
    check_chat_options(chat, plain)
    inputs = find_inputs(files, text, field=field, read_as=read_as, chat=chat, raw=raw)
    warn_of_repeated(inputs)
    tok = shared.open_tokenizer(tokenizer)
    lists: dict[str, Callable[[int], object]] = {"ids": int}
    if show_ids or show_domains:
        lists["tokens"] = lambda id: (tok.id_to_token(id) or b"").decode(errors="backslashreplace")
    if show_domains:
        lists["domains"] = tok.domain_of

    def show(source: str, ids: Sequence[int], mask: Sequence[int] | None = None) -> None:
        if as_json:
            print_json(source, ids, mask, lists)
        elif show_ids or show_domains:
            if len(inputs) > 1 or not isinstance(inputs[0], Text):
                print(paint(printable(source), "underline"))
            print_table(tok, ids, mask, domains=show_domains)
        else:
            print_ids(ids, mask)

    if chat:
        for _, prompts in prompts_by_input(tok, inputs, field):
            for place, prompt in prompts:
                show(place, prompt.ids[:max_tokens], prompt.assistant_mask[:max_tokens])
    else:
        for name, document, data in texts_in(inputs, field):
            if document is None and not raw:
                data = as_utf8(data, name)
            ids = tok.encode_fast(
                data, add_special_tokens=not no_special_tokens, plain=plain, max_tokens=max_tokens
            )
            show(name if document is None else f"{name} document {document}", ids.data)
