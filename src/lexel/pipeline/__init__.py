"""The steps around the model, in Python: added tokens, normalizers, pre-tokenizers, offsets."""
