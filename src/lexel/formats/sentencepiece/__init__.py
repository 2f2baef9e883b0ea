"""The model files of the `sentencepiece` library, alone or in a Hugging Face folder."""
