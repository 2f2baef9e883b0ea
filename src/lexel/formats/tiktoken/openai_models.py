"""Which encoding each of OpenAI's models uses, as tiktoken 0.14 has it."""

_FIRST = ("ada", "babbage", "curie", "davinci")
_CHAT = ("gpt-4", "gpt-3.5-turbo", "gpt-35-turbo")
_OMNI = ("o1", "o3", "o4-mini", "gpt-4o", "gpt-4.1")

_NAMES = {
    "gpt2": ["gpt2", "gpt-2"],
    "r50k_base": [
        *_FIRST,
        *(
            f"text-{kind.format(size)}-001"
            for size in _FIRST
            for kind in ("{}", "similarity-{}", "search-{}-doc")
        ),
        *(f"code-search-{size}-code-001" for size in ("ada", "babbage")),
    ],
    "p50k_base": [
        *(f"text-davinci-00{number}" for number in (2, 3)),
        *(f"code-{size}-00{number}" for size in ("davinci", "cushman") for number in (1, 2)),
        *("davinci-codex", "cushman-codex"),
    ],
    "p50k_edit": ["text-davinci-edit-001", "code-davinci-edit-001"],
    "cl100k_base": [
        *(*_CHAT, "gpt-3.5", "davinci-002", "babbage-002"),
        *(f"text-embedding-{kind}" for kind in ("ada-002", "3-small", "3-large")),
    ],
    "o200k_base": [*_OMNI],
}
# For dated and fine-tuned models. The order matters, since "ft:gpt-4" also starts "ft:gpt-4o".
_PREFIXES = {
    "o200k_base": (*(f"{n}-" for n in (*_OMNI, "gpt-4.5", "chatgpt-4o")), "gpt-5", "ft:gpt-4o"),
    "o200k_harmony": ("gpt-oss-",),
    "cl100k_base": (
        *(f"{name}-" for name in _CHAT),
        *(f"ft:{name}" for name in ("gpt-4", "gpt-3.5-turbo", "davinci-002", "babbage-002")),
    ),
}


def encoding_of(model: str) -> str | None:
    by_name = (encoding for encoding, names in _NAMES.items() if model in names)
    by_start = (encoding for encoding, starts in _PREFIXES.items() if model.startswith(starts))
    return next(by_name, None) or next(by_start, None)
