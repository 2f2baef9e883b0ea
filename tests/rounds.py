"""`make fuzz` lengthens every seeded test through LEXEL_FUZZ_ROUNDS."""

import os


def rounds(usual):
    return usual * int(os.environ.get("LEXEL_FUZZ_ROUNDS", "1"))
