"""What `lexel inspect` says of a tokenizer."""

from lexel.compiler.plan import Plan, plan_for
from lexel.compiler.scanners import Style
from lexel.definition import ByteLevel, Definition, Metaspace, Split
from lexel.models.spelling import unspell
from lexel.pipeline.pre_tokenizers import basic_steps

_STYLE_NAMES = {
    Style.NONE: "automaton",
    Style.GPT2: "GPT-2 style",
    Style.LLAMA: "Llama 3 style",
    Style.CASED: "o200k style",
    Style.SENTENCEPIECE: "SentencePiece style",
}


def describe(definition: Definition) -> dict[str, object]:
    """The facts that `lexel inspect` shows, among them the path that was chosen and why."""
    model, rules, settings = definition.model, definition.rules, definition.settings
    plan = plan_for(definition)
    lost = _losses(definition, plan)
    general = f"Oniguruma and Python, since {plan.obstacle}"
    added = {token.id: token.content.encode() for token in rules.added}
    names = {
        name: f"{id} {added.get(id, definition.token_bytes[id] or b'').decode(errors='replace')}"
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
        "path": "general" if plan.obstacle else "native",
        "scanner": general if plan.obstacle else _STYLE_NAMES[plan.scanner.style],
    }


def _losses(definition: Definition, plan: Plan) -> list[str]:
    """The ways in which decoding the ids may not give the text back."""
    rules = definition.rules
    missing = definition.model.missing_bytes(rules.byte_level)
    spaces = any(
        isinstance(step, Metaspace) or (isinstance(step, ByteLevel) and step.add_prefix_space)
        for step in rules.pre_tokenizers
    )
    chain = basic_steps(rules.pre_tokenizers)
    removes = any(isinstance(step, Split) and step.behavior == "Removed" for step in chain)
    doubled = rules.byte_level and any(
        token.content in definition.model.ids
        and unspell(token.content) not in (None, token.content.encode())
        for token in rules.added
    )
    reasons = {
        "it normalizes text": bool(rules.normalizers),
        "it adds or marks spaces": spaces or rules.decoding.strip_first_space,
        "it removes what it splits on": removes and not plan.scanner.style,
        "added tokens strip the spaces around them": any(t.lstrip or t.rstrip for t in rules.added),
        f"it lacks {missing} of the 256 bytes": missing > 0,
        "an added token shares its id with the bytes that it spells": doubled,
        "its decoder rewrites tokens": bool(rules.decoding.steps),
        "it decodes tokens as they are spelled": rules.byte_level != rules.decoding.byte_level,
    }
    return [reason for reason, holds in reasons.items() if holds]
