"""Models: each is a vocabulary, with the algorithm that turns one piece of text into its ids."""

from lexel.models.bpe import Bpe
from lexel.models.model import Model
from lexel.models.unigram import Unigram
from lexel.models.word_level import WordLevel
from lexel.models.wordpiece import WordPiece

__all__ = ["MODELS", "Model"]

MODELS: tuple[type[Model], ...] = (Bpe, WordPiece, Unigram, WordLevel)
