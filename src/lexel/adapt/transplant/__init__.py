"""Giving a pretrained model another vocabulary, without training it."""
