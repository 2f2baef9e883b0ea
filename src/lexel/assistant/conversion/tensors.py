"""Memory-mapping a folder's safetensors weights, and writing them as llama.cpp wants."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from lexel._support.files import explained, find
from lexel.assistant.conversion.architecture import Architecture, Slot
from lexel.assistant.model_files import GGUF_KEYS, read_object
from lexel.errors import FormatError, NotFoundError, UnsupportedError

_FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
# Kept by some checkpoints, though transformers computes or ties them anew.
_REDUNDANT = ("rotary_emb.inv_freq", "lm_head.weight")

Tensor = Any  # gguf.utility.LocalTensor


def find_weights(folder: Path, slots: tuple[Slot, ...]) -> dict[Slot, Tensor]:
    """The stored tensor of each slot. A missing, extra or misshapen tensor is an error."""
    stored = {name: t for path in _files(folder) for name, t in _tensors(path).items()}
    found = {}
    for slot in slots:
        name = f"{slot.source}.weight"
        if (tensor := stored.pop(name, None)) is None:
            raise FormatError(f"{folder}: the weights lack {name}")
        if tensor.dtype not in _FLOAT_BYTES:
            raise UnsupportedError(f"{folder}: {name} is {tensor.dtype}, not F32, F16 or BF16")
        size = math.prod(slot.shape) * _FLOAT_BYTES[tensor.dtype]
        if tensor.shape != slot.shape or tensor.data_range.size != size:
            raise FormatError(
                f"{folder}: {name} has the shape {tensor.shape}; config.json implies {slot.shape}"
            )
        found[slot] = tensor
    if unknown := [name for name in stored if not name.endswith(_REDUNDANT)]:
        raise UnsupportedError(f"{folder}: cannot convert the tensor {unknown[0]}")
    if (head := stored.get("lm_head.weight")) and not np.array_equal(
        head.mmap_bytes(), found[slots[0]].mmap_bytes()
    ):
        raise FormatError(
            f"{folder}: lm_head.weight differs from the embeddings that config.json ties it to; "
            "set tie_word_embeddings to false"
        )
    return found


def write_gguf(
    architecture: Architecture,
    weights: Mapping[Slot, Tensor],
    metadata: Mapping[str, Any],
    precision: str,
    progress: Callable[[str, int, int], None],
    path: Path,
) -> None:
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
        size = math.prod(shape) * _FLOAT_BYTES[own]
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
            writer.write_tensor_data(_arranged(slot, weights[slot], rows, own))
            progress("writing", done, len(plan))
        if factors is not None:
            writer.write_tensor_data(factors)
    finally:
        writer.close()


def _arranged(slot: Slot, tensor: Tensor, rows: int, precision: str) -> NDArray[np.uint8]:
    """The bytes of the first `rows` rows of `tensor`, at `precision`."""
    data = np.asarray(tensor.mmap_bytes()).reshape(slot.shape[0], -1)[:rows]
    if slot.rotary_heads:
        # RoPE rotates pairs of rows. transformers pairs a head's halves, llama.cpp its neighbours.
        data = data.reshape(slot.rotary_heads, 2, -1, data.shape[1]).swapaxes(1, 2)
    data = np.ascontiguousarray(data).reshape(rows, -1)
    if tensor.dtype == precision:
        return data
    kinds = gguf.GGMLQuantizationType
    floats = gguf.dequantize(data.reshape(-1), kinds[tensor.dtype])
    if precision == "F16" and np.abs(floats).max() > np.finfo(np.float16).max:
        raise UnsupportedError(f"{slot.source} has values too large for F16; use BF16")
    result: NDArray[np.uint8] = gguf.quantize(floats, kinds[precision]).view(np.uint8)
    return result


def _files(folder: Path) -> list[Path]:
    if whole := find(folder, "model.safetensors"):
        return [whole]
    if not (index := find(folder, "model.safetensors.index.json")):
        raise NotFoundError(f"{folder} has no model.safetensors or model.safetensors.index.json")
    names = read_object(index).get("weight_map")
    if not isinstance(names, dict) or not all(
        isinstance(name, str) and name == Path(name).name for name in names.values()
    ):
        raise FormatError(f"{index}: weight_map must name files in the same folder")
    return [find(folder, name) or folder / name for name in sorted(set(names.values()))]


def _tensors(path: Path) -> Mapping[str, Tensor]:
    damaged = FormatError(f"{path}: not a whole safetensors file; download or save it again")
    with explained(path), path.open("rb") as file:
        if int.from_bytes(file.read(8), "little") > _MAX_HEADER_BYTES:
            raise damaged
        size = path.stat().st_size
        try:
            tensors: Mapping[str, Tensor] = SafetensorsLocal(path).tensors
            spans = [tensor.data_range for tensor in tensors.values()]
            if not all(type(s.offset) is int and 0 <= s.offset <= size - s.size for s in spans):
                raise damaged
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise damaged from None
    return tensors
