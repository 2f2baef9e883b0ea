"""Finding a model's files, on disk or on the hub."""

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
