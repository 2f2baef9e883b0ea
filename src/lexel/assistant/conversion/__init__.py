"""Converting a safetensors model to GGUF."""
