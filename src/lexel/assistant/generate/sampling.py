"""Choosing the next id from a model's scores, the same way for every back end."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lexel.assistant.backends.backend import Logits
from lexel.assistant.options import Options
from lexel.assistant.outputs import Logprob
from lexel.errors import FormatError, InputError
from lexel.tokenizer import Tokenizer

_LEAST_LOGPROB = -9999.0  # as OpenAI gives it, since JSON has no infinity

NEUTRAL: Mapping[str, float] = {
    "temperature": 1,
    "top_p": 1,
    "top_k": 0,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}


class Sampler:
    """Applies penalties, temperature, top-k, top-p and min-p, in the same order as transformers."""

    def __init__(
        self,
        options: Options,
        defaults: Mapping[str, float],
        prompt: Iterable[int],
        barred_ids: list[int],
    ) -> None:
        chosen = {name: value for name in NEUTRAL if (value := getattr(options, name)) is not None}
        self._settings = {**NEUTRAL, **defaults, **chosen}
        self._random = np.random.default_rng(None if options.seed is None else options.seed % 2**64)
        self._barred_ids = barred_ids  # those without a token, and those that the model suppresses
        self._seen = set(prompt)
        self._counts: Counter[int] = Counter()

    def choose(self, logits: Logits, allowed: Sequence[int] = ()) -> int:
        """Sample the next id, from `allowed` alone unless that is empty."""
        scores = self._penalized(logits)
        if len(allowed):
            is_allowed = np.zeros(len(scores), bool)
            is_allowed[allowed] = True
            is_allowed[self._barred_ids] = False
            if not is_allowed.any():
                raise InputError("the reply must go on with a token that the model never writes")
            scores[~is_allowed] = -np.inf
        best = int(scores.argmax())
        if not np.isfinite(scores[best]):
            raise FormatError("the model's scores are not numbers; its weights are damaged")
        id = self._draw(scores - scores[best]) if self._settings["temperature"] > 1e-5 else best
        self._seen.add(id)
        self._counts[id] += 1
        return id

    def _penalized(self, logits: Logits) -> Logits:
        scores, settings = logits.copy(), self._settings
        scores[self._barred_ids] = -np.inf
        if (penalty := settings["repetition_penalty"]) != 1:
            ids = list(self._seen)
            scores[ids] *= np.where(scores[ids] < 0, penalty, 1 / penalty)
        if settings["presence_penalty"] or settings["frequency_penalty"]:
            counts = np.array(list(self._counts.values()))
            cost = settings["presence_penalty"] + settings["frequency_penalty"] * counts
            scores[list(self._counts)] -= cost
        return scores

    def _draw(self, scores: Logits) -> int:
        settings = self._settings
        weights = np.exp(scores / settings["temperature"])
        # Skip the least likely ids, to sort fewer. Together they weigh under 1/1000 of the best.
        ids = np.flatnonzero(weights >= 1e-3 / len(weights))
        ids = ids[np.argsort(-weights[ids], kind="stable")][: int(settings["top_k"]) or None]
        totals = np.cumsum(weights[ids], dtype=np.float64)
        kept = min(
            int(np.searchsorted(totals, settings["top_p"] * totals[-1])) + 1,
            int(np.count_nonzero(weights[ids] >= settings["min_p"])),
        )
        return int(ids[np.searchsorted(totals, self._random.random() * totals[kept - 1])])


def logprob_of(id: int, logits: Logits, rivals: int, tokenizer: Tokenizer) -> Logprob:
    scores = logits.astype(np.float64) - logits.max()
    scores = np.maximum(scores - np.log(np.exp(scores).sum()), _LEAST_LOGPROB)
    best = np.argpartition(-scores, min(rivals, len(scores) - 1))[:rivals]
    top = sorted(best.tolist(), key=lambda rival: (-scores[rival], rival))
    own, *others = (Logprob(tokenizer.id_to_token(n) or b"", float(scores[n])) for n in [id, *top])
    return Logprob(own.token, own.logprob, tuple(others))
