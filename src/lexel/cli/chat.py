"""`lexel chat`: the assistant in a terminal."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from lexel._support.files import read_bytes, read_text, write_bytes
from lexel.cli import _shared as shared
from lexel.cli._terminal import err, printable
from lexel.errors import DetailedError, InputError, located


def command(
    model: shared.Model = None,
    tokenizer: shared.Tokenizer = None,
    text: Annotated[str | None, typer.Option(help="Answer this one message and exit.")] = None,
    audio: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Answer the question in this recording.")
    ] = None,
    speak: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the last answer here as speech.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="The system message.")] = None,
    tools: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run this Python file; its functions become tools."),
    ] = None,
    thinking: Annotated[
        Literal["auto", "on", "off"], typer.Option(help="Whether to reason before answering.")
    ] = "auto",
    thinking_budget: Annotated[int, typer.Option(min=0, help="Most tokens of reasoning.")] = 2048,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Most tokens in a reply.")] = None,
    temperature: Annotated[float | None, typer.Option(help="The model's own by default.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    context: shared.Context = None,
    threads: shared.ModelThreads = None,
    whisper: shared.Whisper = None,
    voice: shared.Voice = None,
) -> None:
    """Talk to a local model. Each line of standard input is a message; /help lists the commands."""
    from lexel.assistant import Assistant, Options
    from lexel.assistant.model_files import DEFAULT_MODEL
    from lexel.cli._dialogue import Dialogue

    if text is not None and audio is not None:
        raise InputError("give --text or --audio, not both")
    options = Options(
        thinking=thinking,
        thinking_budget=thinking_budget,
        max_tokens=max_tokens,
        temperature=temperature,
        seed=seed,
    )
    # The model is slow to load, so everything else is checked first.
    functions = _functions_in(tools) if tools else []
    if audio:
        text = _heard(audio, whisper, threads)
    say = _speech_writer(speak, voice, threads) if speak else None
    opened = shared.open_model(model or DEFAULT_MODEL, tokenizer, context, threads)
    dialogue = Dialogue(Assistant(opened, system=system, tools=functions, options=options), say)
    if text is None:
        dialogue.run()
    else:
        dialogue.answer(text)


def _heard(path: Path, whisper: str | None, threads: int | None) -> str:
    from lexel.assistant.voice.speech import DEFAULT_WHISPER, Listener

    recording = read_bytes(path)
    listener = Listener(whisper or DEFAULT_WHISPER, threads=threads)
    try:
        text = listener.transcribe(recording)
    except DetailedError as error:
        raise located(error, path) from None
    if not text:
        raise InputError(f"{path}: no speech was heard")
    err.print(f"heard: {printable(text)}", style="dim")
    return text


def _speech_writer(path: Path, voice: str | None, threads: int | None) -> Callable[[str], None]:
    """A function that writes an answer to `path` as speech."""
    from lexel.assistant import Sentences
    from lexel.assistant.voice.speech import DEFAULT_VOICE, Speaker

    format = path.suffix.lower().removeprefix(".")
    if format not in ("wav", "mp3", "opus", "aac", "flac"):
        raise InputError(f"cannot write {path}: name a .wav, .mp3, .opus, .aac or .flac file")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    speaker = Speaker(voice or DEFAULT_VOICE, threads=threads)

    def say(answer: str) -> None:
        spoken = "\n".join(Sentences().feed(f"{answer}\n"))
        write_bytes(path, speaker.speak(spoken, format=format))

    return say


def _functions_in(path: Path) -> list[Callable[..., object]]:
    """Run the user's file, and give the public functions that it defines rather than imports."""
    import inspect
    import sys
    from types import ModuleType

    from lexel.assistant.tool_loop import Tool

    source, name = read_text(path), "__tools__"
    module = sys.modules[name] = ModuleType(name)  # dataclasses look for it there
    scope = vars(module)
    scope["__file__"] = str(path)
    sys.path.append(str(path.absolute().parent))  # it may import its neighbours, as a script can
    try:
        exec(compile(source, path, "exec"), scope)
        functions: list[Callable[..., object]] = [
            Tool(value).function
            for key, value in scope.items()
            if inspect.isfunction(inspect.unwrap(value))
            and value.__module__ == name
            and not key.startswith("_")
        ]
    except Exception as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from error
    if not functions:
        raise InputError(f"{path} defines no public function")
    return functions
