"""The tokenizer in a GGUF file, which is llama.cpp's format."""
