"""The published split patterns that the kernel knows, in Oniguruma's syntax."""

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WHITESPACE = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _llama_style(numbers: str, whitespace: str = _WHITESPACE) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{numbers}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{whitespace}"


def _cased_style(suffix: str, numbers: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{numbers}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_WHITESPACE}"


GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = _llama_style(r"\p{N}{1,3}")
# tiktoken's cl100k_base differs from Llama 3 in keeping whitespace whole at the end of the text.
CL100K = _llama_style(r"\p{N}{1,3}", rf"\s+\z|{_WHITESPACE}")
QWEN2 = _llama_style(r"\p{N}")
QWEN35 = (
    rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*"
    rf"|{_WHITESPACE}"
)
O200K = _cased_style(f"{_CONTRACTION}?", r"\p{N}{1,3}")
TEKKEN = _cased_style("", r"\p{N}")
# Lexel's own: each run of ASCII digits splits into integers below 10,000 in their usual spelling.
INTEGERS = _llama_style(r"[1-9][0-9]{0,3}|\p{N}")
