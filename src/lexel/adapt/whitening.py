"""Training a head in the basis in which its input is white.

A few directions hold most of a final state's length. Adam's steps on the plain head go mostly along
those, and disturb every logit before the other directions have learned anything.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from lexel.adapt.transplant.regression import constant_direction

_BIAS_PACE = 13.0  # how much faster a token's mean logit moves than the rest of its row
_BUILT_PACE, _COPIED_PACE = 1.5, 0.45  # a row that the old model has trained is nearly right


@contextmanager
def whitened(head: Any, states: torch.Tensor, built: Sequence[int]) -> Iterator[None]:
    """Inside the block, the head's weights are in that basis, and its logits are unchanged.

    `states` are a sample of its input, and `built` the ids whose rows are new.
    """
    values, vectors = torch.linalg.eigh(states.double().T @ states.double() / len(states))
    floor = max(1e-2 * values.median(), 1e-4 * values.mean())  # a short sample misses directions
    basis = vectors * (values + floor).rsqrt() @ vectors.T
    mean = torch.nn.functional.normalize(states.double().mean(0) @ basis, dim=0)
    basis += (_BIAS_PACE - 1) * constant_direction(states).double().outer(mean)
    paces = torch.full((len(head.weight),), _COPIED_PACE)
    paces[list(built)] = _BUILT_PACE
    back, basis, paces = (
        one.float().to(head.weight.device) for one in (basis.inverse(), basis, paces)
    )

    def logits(state: torch.Tensor) -> torch.Tensor:
        with torch.autocast(state.device.type, enabled=False):
            white = state.float() @ basis
        return torch.nn.functional.linear(white, head.weight * paces[:, None], head.bias)

    head.weight.data = (head.weight.data @ back.T).div_(paces[:, None])
    head.forward = logits
    try:
        yield
    finally:
        del head.forward
        head.weight.data = head.weight.data.mul_(paces[:, None]) @ basis.T
