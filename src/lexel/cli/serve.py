from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

import lexel
from lexel._support.extras import require
from lexel.cli import _shared as shared
from lexel.cli._terminal import err, printable, report_warning
from lexel.errors import LexelError


def command(
    model: shared.Model = None,
    tokenizer: shared.Tokenizer = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Another tokenizer for the playground; repeatable."),
    ] = None,
    context: shared.Context = None,
    threads: shared.ModelThreads = None,
    whisper: shared.Whisper = None,
    voice: shared.Voice = None,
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
    from lexel.web import server
    from lexel.web.site import Site, Voice

    with server.listen(host, port, api_key) as listener:
        server.set_up(data_dir)
        others = {name: lexel.load(name) for name in compare or ()}
        opened = None
        if model is not None:
            opened = shared.open_model(model, tokenizer, context, threads)
        elif tokenizer is None:
            opened = _default_model(context, threads)
        if opened:
            served = {tokenizer or model or opened.name: opened.tokenizer}
        else:
            served = {tokenizer or shared.DEFAULT_TOKENIZER: shared.open_tokenizer(tokenizer)}
        speech = Voice(whisper or DEFAULT_WHISPER, voice or DEFAULT_VOICE, threads)
        site = Site(served | others, opened, speech, api_key)
        what = opened.name if opened else f"{site.tokenizer_names[0]}, with no model,"
        address = f"[{host.strip('[]')}]" if ":" in host else host
        err.print(printable(f"Serving {what} on http://{address}:{listener.getsockname()[1]}"))
        server.serve(site, listener)


def _default_model(context: int | None, threads: int | None) -> "lexel.assistant.Model | None":
    from lexel.assistant.model_files import DEFAULT_MODEL

    if find_spec("llama_cpp") is None:
        return None
    err.print("Using the default model (to serve a tokenizer alone, name it with -t)")
    try:
        return shared.open_model(DEFAULT_MODEL, None, context, threads)
    except LexelError as error:
        report_warning(str(error))
        return None
