"""A safetensors model as one GGUF file, with all that Lexel needs to tokenize for it."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import lexel
from lexel._support.extras import require
from lexel._support.files import find, writing
from lexel.assistant.backends.backend import default_threads
from lexel.assistant.conversion import quantizer
from lexel.assistant.conversion.architecture import Architecture, Slot, read_architecture
from lexel.assistant.model_files import GGUF_KEYS, find_folder, folder_sampling, is_gguf, model_name
from lexel.assistant.model_loader import check_size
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
    from lexel.assistant.conversion.tensors import find_weights

    folder = find_folder(model, weights=False)
    architecture = read_architecture(find(folder, "config.json") or folder)
    tokenizer = lexel.load(folder)
    check_size(tokenizer, architecture.vocab_size, model)
    weights = find_weights(find_folder(model), architecture.slots)
    stored = {tensor.dtype for slot, tensor in weights.items() if len(slot.shape) > 1}
    own = stored.pop() if len(stored) == 1 else "F32"
    precision = kind if kind in PRECISIONS else own
    metadata = _metadata(architecture, tokenizer, folder, model_name(model))
    write = partial(_write, architecture, weights, metadata, precision, progress)
    with writing(out) as file:
        if kind not in quantizer.TYPES:
            write(Path(file.name))
        else:
            # Beside the result, because the system's temporary folder is often small or in memory.
            with tempfile.TemporaryDirectory(".partial", f".{out.name}.", out.parent) as scratch:
                write(whole := Path(scratch, "whole.gguf"))
                report = partial(progress, "quantizing")
                quantizer.quantize(
                    whole, Path(file.name), kind, threads or default_threads(), report
                )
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
    return {
        "general.name": name,
        **sampling,
        **{f"{architecture.name}.{key}": value for key, value in network.items()},
        **tokenizer_metadata(runtime_of(tokenizer).definition),
    }


def _write(
    architecture: Architecture,
    weights: Mapping[Slot, Any],
    metadata: Mapping[str, Any],
    precision: str,
    progress: Progress,
    path: Path,
) -> None:
    import gguf

    from lexel.assistant.conversion.tensors import FLOAT_BYTES, arranged

    writer = gguf.GGUFWriter(path, architecture.name)
    writer.add_file_type(
        gguf.LlamaFileType[f"{'ALL' if precision == 'F32' else 'MOSTLY'}_{precision}"]
    )
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.get_type(value)
        # llama.cpp expects every integer to be unsigned, except top_k.
        unsigned = type(value) is int and key != GGUF_KEYS["top_k"]
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if unsigned else kind)

    plan = []
    for slot in weights:
        # Drop the embeddings' rows of padding, which belong to no token.
        rows = metadata[f"{architecture.name}.vocab_size"] if slot.by_token else slot.shape[0]
        shape = (rows, *slot.shape[1:])
        own = precision if len(shape) > 1 else "F32"  # llama.cpp needs the norms in F32
        size = math.prod(shape) * FLOAT_BYTES[own]
        writer.add_tensor_info(
            f"{slot.name}.weight", shape, None, size, gguf.GGMLQuantizationType[own]
        )
        plan.append((slot, rows, own))
    if (factors := architecture.rope_factors) is not None:
        writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (slot, rows, own) in enumerate(plan, 1):
            writer.write_tensor_data(arranged(slot, weights[slot], rows, own))
            progress("writing", done, len(plan))
        if factors is not None:
            writer.write_tensor_data(factors)
    finally:
        writer.close()
