"""From a `Definition` to the tables that the kernel runs on, and to `tokenizer.bin`."""
