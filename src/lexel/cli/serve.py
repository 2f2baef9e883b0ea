"""`lexel serve`"""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lexel
from lexel._support.extras import require
from lexel.cli._options import DEFAULT_TOKENIZER, TokenizerOption, open_tokenizer
from lexel.cli._terminal import err, printable, report_warning
from lexel.errors import LexelError

if TYPE_CHECKING:
    from lexel.assistant import Model


def command(
    model: Annotated[
        str | None,
        typer.Option(
            "--model", "-m", metavar="MODEL", help="A GGUF file, a safetensors folder or a hub id."
        ),
    ] = None,
    tokenizer: TokenizerOption = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Another tokenizer for the playground; repeatable."),
    ] = None,
    context: Annotated[
        int | None, typer.Option(min=1, metavar="TOKENS", help="The model's context window.")
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Threads for the models.")] = None,
    whisper: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The Whisper model that listens.")
    ] = None,
    voice: Annotated[
        str | None, typer.Option("--voice", metavar="VOICE", help="The Piper voice that speaks.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs --api-key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 3000,
    api_key: Annotated[
        str | None,
        typer.Option(envvar="LEXEL_API_KEY", metavar="KEY", help="What every client must send."),
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where conversations are saved.")
    ] = None,
) -> None:
    """Serve the playground, a chat page and an OpenAI-style API.

    With -t and no --model, only the playground and the token routes. With neither, the default
    model too, if the llama extra is installed.
    """
    require("serve", "django", "django_htmx", "ninja", "markdown_it", "uvicorn")
    from lexel.assistant.voice.speech import DEFAULT_VOICE, DEFAULT_WHISPER
    from lexel.cli._open_model import opened_model
    from lexel.web import server
    from lexel.web.site import Site, Voice

    with server.listen(host, port, api_key) as listener:
        server.set_up(data_dir)
        others = {name: lexel.load(name) for name in compare or ()}
        opened = None
        if model is not None:
            opened = opened_model(model, tokenizer, context, threads)
        elif tokenizer is None:
            opened = _default_model(context, threads)
        if opened:
            served = {tokenizer or model or opened.name: opened.tokenizer}
        else:
            served = {tokenizer or DEFAULT_TOKENIZER: open_tokenizer(tokenizer)}
        speech = Voice(whisper or DEFAULT_WHISPER, voice or DEFAULT_VOICE, threads)
        site = Site(served | others, opened, speech, api_key)
        what = opened.name if opened else f"{site.tokenizer_names[0]}, with no model,"
        address = f"[{host.strip('[]')}]" if ":" in host else host
        err.print(printable(f"Serving {what} on http://{address}:{listener.getsockname()[1]}"))
        server.serve(site, listener)


def _default_model(context: int | None, threads: int | None) -> "Model | None":
    from lexel.assistant.model_files import DEFAULT_MODEL
    from lexel.cli._open_model import opened_model

    if find_spec("llama_cpp") is None:
        return None
    err.print("Using the default model (to serve a tokenizer alone, name it with -t)")
    try:
        return opened_model(DEFAULT_MODEL, None, context, threads)
    except LexelError as error:
        report_warning(str(error))
        return None
