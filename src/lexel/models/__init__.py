"""Models: each is a vocabulary, with the algorithm that turns one piece of text into its ids."""

from lexel.models.bpe import Bpe
from lexel.models.model import Model

__all__ = ["MODELS", "Model"]

MODELS: tuple[type[Model], ...] = (Bpe,)
