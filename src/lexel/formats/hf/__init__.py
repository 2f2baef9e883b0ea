"""Hugging Face's files: `tokenizer.json`, older folders, and the settings beside them."""
