"""GGUF models, through llama.cpp's C interface (the `llama` extra)."""

import ctypes
import os
import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from lexel.assistant.backends.backend import Logits, window
from lexel.assistant.model_files import gguf_sampling
from lexel.errors import FormatError, InputError, LexelError

MIN_BATCH = 64  # one read can always take this many ids

_ERROR_LEVEL = 4  # GGML_LOG_LEVEL_ERROR
_complaints: deque[str] = deque(maxlen=8)


def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == _ERROR_LEVEL:
        _complaints.append(text.decode(errors="replace").strip())


_LOG = llama_cpp.llama_log_callback(_keep_errors)  # kept alive here, as llama.cpp only borrows it


class LlamaBackend:
    def __init__(
        self, path: Path, metadata: Mapping[str, Any], context: int | None, threads: int
    ) -> None:
        architecture = metadata.get("general.architecture")
        self.vocab_size = len(metadata["tokenizer.ggml.tokens"])
        self.sampling = gguf_sampling(metadata, path)
        self.step = 512 if llama_cpp.llama_supports_gpu_offload() else 32

        llama_cpp.llama_log_set(_LOG, None)
        llama_cpp.llama_backend_init()
        _complaints.clear()
        model = _load(path, f"{architecture}.vocab_size", self.vocab_size)
        handles = ExitStack()
        handles.callback(llama_cpp.llama_model_free, model)
        # A thread may still be reading when the program exits; the system frees it all then.
        weakref.finalize(self, handles.close).atexit = False
        self.context = window(context, llama_cpp.llama_model_n_ctx_train(model))

        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = self.context
        settings.n_batch = settings.n_ubatch = max(self.step, MIN_BATCH)
        settings.n_threads = settings.n_threads_batch = threads
        self._state = llama_cpp.llama_init_from_model(model, settings)
        if not self._state:
            raise InputError(f"{path}: no context of {self.context:,} tokens ({_complaint()})")
        handles.callback(llama_cpp.llama_free, self._state)
        self._memory = llama_cpp.llama_get_memory(self._state)
        if not self._memory:
            raise InputError(f"{path}: a {architecture} model does not generate text")

    def rewind(self, length: int) -> int:
        if llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1):
            return length
        llama_cpp.llama_memory_clear(self._memory, True)  # a recurrent model cannot step back
        return 0

    def read(self, ids: Sequence[int]) -> Logits:
        self._decode(ids, None)
        scores = llama_cpp.llama_get_logits_ith(self._state, -1)
        return np.array(np.ctypeslib.as_array(scores, (self.vocab_size,)))

    def read_each(self, ids: Sequence[int]) -> Logits:
        """As `read`, with a row of scores after every id. It takes up to `MIN_BATCH` ids."""
        self._decode(ids, (ctypes.c_int8 * len(ids))(*[1] * len(ids)))
        scores = llama_cpp.llama_get_logits(self._state)
        return np.array(np.ctypeslib.as_array(scores, (len(ids), self.vocab_size)))

    def _decode(self, ids: Sequence[int], wants_scores: Any) -> None:
        tokens = (llama_cpp.llama_token * len(ids))(*ids)
        batch = llama_cpp.llama_batch_get_one(tokens, len(ids))
        batch.logits = wants_scores  # a flag for each id; None means the last alone
        if llama_cpp.llama_decode(self._state, batch):
            raise LexelError(f"llama.cpp could not run the model ({_complaint()})")


def _load(path: Path, size_key: str, vocab_size: int) -> Any:
    # Lexel does the tokenizing, so tell llama.cpp that the file has no vocabulary, only a number
    # of ids. Otherwise it refuses a file whose pre-tokenizer it does not know.
    overrides = (llama_cpp.llama_model_kv_override * 3)()  # an empty key ends the list
    overrides[0].key = b"tokenizer.ggml.model"
    overrides[0].tag = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_STR
    overrides[0].value.val_str = b"none"
    overrides[1].key = size_key.encode()[:127]
    overrides[1].tag = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_INT
    overrides[1].value.val_i64 = vocab_size

    abandoned = threading.Event()
    settings = llama_cpp.llama_model_default_params()
    settings.n_gpu_layers = -1 if llama_cpp.llama_supports_gpu_offload() else 0
    settings.kv_overrides = ctypes.cast(overrides, ctypes.POINTER(type(overrides[0])))
    settings.progress_callback = llama_cpp.llama_progress_callback(
        lambda *_: not abandoned.is_set()
    )
    # On the main thread, a Ctrl-C would be raised inside a callback, and lost there.
    with ThreadPoolExecutor(1) as pool:
        try:
            loading = pool.submit(llama_cpp.llama_model_load_from_file, os.fsencode(path), settings)
            model = loading.result()
        finally:
            abandoned.set()
    if not model:
        raise FormatError(f"{path}: llama.cpp cannot load it ({_complaint()})")
    return model


def _complaint() -> str:
    """The first error that llama.cpp logged, without the name of its function."""
    first = _complaints[0] if _complaints else "it gives no reason"
    _complaints.clear()
    return first.partition(": ")[2] or first
