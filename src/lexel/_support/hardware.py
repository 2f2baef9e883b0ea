"""What this machine can do. Only the questions about a GPU and bfloat16 import torch."""

import os


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def on_gpu() -> bool:
    import torch

    return bool(torch.cuda.is_available())


def device() -> str:
    """Where torch is to compute."""
    return "cuda" if on_gpu() else "cpu"


def has_bfloat16(where: str | None = None) -> bool:
    """Whether the device computes in bfloat16. Emulated, it is slower than float32."""
    import torch

    if (where or device()) == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())  # noqa: SLF001
