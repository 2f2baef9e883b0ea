"""The facts that `lexel inspect` shows."""

from typing import Any

from lexel.compiler.scanners import Style, choose, losses
from lexel.definition import Definition

_SCANNERS = {
    Style.GPT2: "GPT-2 style",
    Style.LLAMA: "Llama 3 style",
    Style.CASED: "o200k style",
    Style.SENTENCEPIECE: "SentencePiece style",
}


def describe(definition: Definition) -> dict[str, Any]:
    model, rules, settings = definition.model, definition.rules, definition.settings
    plan = choose(definition)
    lost = losses(definition, plan)
    names = {
        name: f"{id} {(definition.token_bytes[id] or b'').decode(errors='replace')}"
        for name, id in settings.named_ids.items()
        if id < definition.vocab_size
    }
    return {
        "kind": f"{'byte' if rules.byte_level else 'character'}-level {model.KIND}",
        "vocab_size": definition.vocab_size,
        **model.facts(),
        "added_tokens": len(rules.added),
        "markers": sum(token.is_marker for token in rules.added),
        "named_tokens": names,
        "added_before": list(rules.post_processor.prefix),
        "added_after": list(rules.post_processor.suffix),
        "max_length": settings.max_length,
        "chat_templates": list(settings.chat_templates),
        "round_trip": f"no: {'; '.join(lost)}" if lost else "any bytes",
        "path": "native" if plan.style else "general",
        "scanner": _SCANNERS.get(plan.style) or f"Oniguruma and Python, since {plan.obstacle}",
    }
