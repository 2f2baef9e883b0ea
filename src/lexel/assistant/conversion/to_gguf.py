"""A safetensors model as one GGUF file, with all that Lexel needs to tokenize for it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lexel
from lexel._support.extras import require
from lexel._support.files import find, writing
from lexel.assistant.backends.backend import default_threads
from lexel.assistant.conversion import quantizer
from lexel.assistant.conversion.architecture import Architecture, read_architecture
from lexel.assistant.model_files import (
    GGUF_KEYS,
    GGUF_SUPPRESSED,
    find_folder,
    folder_sampling,
    folder_suppressed_ids,
    is_gguf,
    model_name,
)
from lexel.assistant.model_loader import check_rows
from lexel.assistant.options import check_number
from lexel.errors import InputError
from lexel.tokenizer import runtime_of

PRECISIONS = ("F32", "F16", "BF16")

Progress = Callable[[str, int, int], None]  # the stage, the tensors done, and their total


def convert(
    model: str | Path,
    out: str | Path,
    *,
    quantize: str | None = None,
    threads: int | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Path:
    """Write a Llama or SmolLM3 model (a folder or a hub id) to the GGUF file `out`.

    `quantize` is a type such as "Q4_K_M" or "F16"; without it the weights keep their precision.
    """
    out, kind = Path(os.path.expanduser(out)), quantize and quantize.upper()
    if kind is not None and kind not in (kinds := (*quantizer.TYPES, *PRECISIONS)):
        raise InputError(f"cannot quantize to {quantize!r}; the types are {', '.join(kinds)}")
    if threads is not None:
        check_number("threads", threads, int, 1, 1024)
    if out.suffix.lower() != ".gguf" or out.is_dir():
        raise InputError(f"cannot write {out}: name a file that ends in .gguf")
    if is_gguf(model):
        raise InputError(f"{model} is not a safetensors model; name its folder or hub id")
    require("llama", "gguf", *(["llama_cpp"] if kind in quantizer.TYPES else []))
    from lexel.assistant.conversion.tensors import find_weights, write_gguf

    folder = find_folder(model, weights=False)
    architecture = read_architecture(find(folder, "config.json") or folder)
    tokenizer = lexel.load(folder)
    check_rows(tokenizer, architecture.vocab_size, model)
    weights = find_weights(find_folder(model), architecture.slots)
    stored = {tensor.dtype for slot, tensor in weights.items() if len(slot.shape) > 1}
    own = stored.pop() if len(stored) == 1 else "F32"
    precision = kind if kind in PRECISIONS else own
    metadata = _metadata(architecture, tokenizer, folder, model_name(model))
    write = partial(write_gguf, architecture, weights, metadata, precision, progress)
    with writing(out) as file:
        if kind not in quantizer.TYPES:
            write(Path(file.name))
        else:
            # Beside the result, because the system's temporary folder is often small or in memory.
            write(whole := Path(file.name).with_name("whole.gguf"))
            report = partial(progress, "quantizing")
            quantizer.quantize(whole, Path(file.name), kind, threads or default_threads(), report)
    return out


def _metadata(
    architecture: Architecture, tokenizer: "lexel.Tokenizer", folder: Path, name: str
) -> dict[str, Any]:
    from lexel.formats.gguf.own_keys import tokenizer_metadata

    network = {**architecture.metadata, "vocab_size": tokenizer.vocab_size}
    sampling = {
        GGUF_KEYS[setting]: int(value) if setting == "top_k" else float(value)
        for setting, value in folder_sampling(folder).items()
    }
    suppressed = folder_suppressed_ids(folder)
    return {
        "general.name": name,
        **sampling,
        **({GGUF_SUPPRESSED: suppressed} if suppressed else {}),
        **{f"{architecture.name}.{key}": value for key, value in network.items()},
        **tokenizer_metadata(runtime_of(tokenizer).definition),
    }
