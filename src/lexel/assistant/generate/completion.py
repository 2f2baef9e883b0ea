"""Continuing a text, with no chat template and no parsing."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from lexel.assistant.backends.backend import Predictor
from lexel.assistant.generate import grammars
from lexel.assistant.generate.constraints import Grammar, Matcher
from lexel.assistant.generate.draft import Draft
from lexel.assistant.generate.healing import Respelling, healed
from lexel.assistant.generate.sampling import Sampler
from lexel.assistant.options import Options
from lexel.assistant.outputs import Delta, FinishReason, Reply, check_room
from lexel.chat.messages import read_ids
from lexel.errors import InputError
from lexel.stream import StopFinder
from lexel.tokenizer import Tokenizer


@dataclass(frozen=True)
class TextPlan:
    """A checked prompt."""

    tokenizer: Tokenizer
    ids: list[int]
    options: Options
    respelled: str  # the prompt's last characters, which `ids` lack
    prompt_tokens: int  # before healing
    context: int
    grammar: Grammar | None


def plan_text(
    tokenizer: Tokenizer, prompt: str | Sequence[int], options: Options, context: int
) -> TextPlan:
    ids = tokenizer.encode(prompt) if isinstance(prompt, str) else read_ids(prompt)
    tokenizer.decode_bytes(ids)  # refuses an id that is not in the vocabulary
    if not ids:
        raise InputError("the prompt is empty, and the tokenizer puts no BOS before it")
    check_room(count := len(ids), context)
    grammar, respelled = None, ""
    if rule := grammars.answer_rule(options.response_format):
        source = grammars.grammar_of(rule)
        grammar = Grammar.compiled(source, tokenizer, tokenizer.stop_ids, "response_format")
    elif isinstance(prompt, str):
        ids, respelled = healed(tokenizer, ids, prompt)
    return TextPlan(tokenizer, ids, options, respelled, count, context, grammar)


def complete(
    plan: TextPlan, predictor: Predictor, sampler: Sampler, cancelled: Callable[[], bool]
) -> Generator[Delta, None, Reply]:
    """Yield the text as it comes, and return the reply."""
    tokenizer, ids, rivals = plan.tokenizer, list(plan.ids), plan.options.logprobs
    cached, written, limit = predictor.cached(ids), 0, plan.options.max_tokens or plan.context
    stream = tokenizer.decode_stream(prompt_ids=ids)
    draft = Draft(StopFinder(plan.options.stop), len(plan.respelled))
    respelling = Respelling(tokenizer, plan.respelled)
    matcher = Matcher(plan.grammar) if plan.grammar else None
    reason: FinishReason = "length"
    while written < limit and len(ids) < plan.context:
        if (logits := predictor.logits(ids, cancelled)) is None:
            reason = "cancelled"
            break
        allowed = matcher.allowed() if matcher else respelling.allowed() if respelling.rest else ()
        ids.append(id := sampler.choose(logits, allowed))
        written += respelling.is_new(id)
        if id not in tokenizer.stop_ids:
            if rivals is not None:
                draft.unsent += respelling.scored(id, logits, rivals)
            respelling.consume(id)
            if matcher:
                matcher.consume(id)
            yield from draft.add("text", stream.step(id))
        if id in tokenizer.stop_ids or draft.is_stopped or (matcher and matcher.is_done):
            reason = "stop"
            break
    yield from draft.add("text", stream.finish())
    yield from draft.finish()
    return Reply(
        message=draft.message(),
        finish_reason=reason,
        thinking=False,
        prompt_tokens=plan.prompt_tokens,
        cached_tokens=cached,
        completion_tokens=written,
        reasoning_tokens=0,
        dropped_tokens=0,
        logprobs=tuple(draft.logprobs),
    )
