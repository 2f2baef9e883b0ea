"""Lexel inside other programs. vLLM finds its plug-in by itself."""

from lexel.integrations.llguidance import llguidance_tokenizer

__all__ = ["llguidance_tokenizer"]
