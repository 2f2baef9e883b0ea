"""`--tokenizer-mode lexel`. vLLM calls `register` in each of its processes, by an entry point."""

MODE = "lexel"


def register() -> None:
    """Only names are registered, so a server in another mode imports nothing more."""
    from vllm.renderers.registry import RENDERER_REGISTRY
    from vllm.tokenizers.registry import TokenizerRegistry

    if MODE not in TokenizerRegistry.tokenizers:
        TokenizerRegistry.register(MODE, f"{__name__}.serving", "LexelTokenizer")
        RENDERER_REGISTRY.register(MODE, f"{__name__}.serving", "LexelRenderer")
