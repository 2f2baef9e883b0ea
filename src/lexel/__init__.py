"""Lexel: an exact and very fast tokenizer for language models."""
