"""Shifting each new token's logit, so that it is predicted as often as it occurs."""

import torch

from lexel.adapt.transplant.blends import Pieces
from lexel.adapt.transplant.counting import Alignment
from lexel.adapt.transplant.regression import constant_direction

UNSEEN = 0.5  # is added to each count

_NEVER = -10.0  # the logit of an id that is never emitted, beside that of the mean row
_LEAST_FREQUENCY, _MOST_OF_ITS_START = 1e-6, 0.03
_CALIBRATION = 0.75  # the share of a measured error that is corrected, as the measure is rough
_LARGEST_ERROR = 8.0
_STATES_AT_ONCE = 512


def with_shifts(
    table: torch.Tensor,
    change: torch.Tensor,
    pieces: Pieces,
    counted: Alignment,
    states: torch.Tensor,
) -> torch.Tensor:
    """The head whose rows are the first pieces' plus `change`. `states` are a sample of its input.

    Each token gets its counted share of the probability of the old tokens that start there.
    """
    plain = pieces.plain_rows(table, 0)
    mean_state, direction = states.mean(0), constant_direction(states)
    old, new = (counted.old_counts + UNSEEN).log(), _smoothed_counts(pieces, counted).log()
    shares = new - counted.starting @ old
    shares[list(pieces.markers)] = 0
    is_unused = torch.tensor([not spelling for spelling in pieces.spellings])
    starting = (counted.starting - pieces.at(0)).coalesce()
    shifts = starting @ (table @ mean_state) - change @ mean_state + shares
    rows = (plain + change).addr_(shifts.masked_fill(is_unused, _NEVER), direction)

    # That sets the mean logit, but a logit that varies more is likelier at the same mean.
    errors = _log_excess(rows, states, new) - counted.starting @ _log_excess(table, states, old)
    errors[is_unused | (rows == plain).all(1)] = 0
    return rows.addr_(errors, direction, alpha=-_CALIBRATION)


def _smoothed_counts(pieces: Pieces, counted: Alignment) -> torch.Tensor:
    """A merged token that this sample lacks may be common in text from another source."""
    counts, starts = counted.new_counts + UNSEEN, counted.starting @ counted.old_counts
    extra = (_MOST_OF_ITS_START * starts).clamp(max=_LEAST_FREQUENCY * counted.new_counts.sum())
    counts[pieces.merged] += extra[pieces.merged]
    return counts


def _log_excess(head: torch.Tensor, states: torch.Tensor, log_counts: torch.Tensor) -> torch.Tensor:
    """For each token, the log of its mean probability over its share of the counts."""
    total = sum((some @ head.T).softmax(1).sum(0) for some in states.split(_STATES_AT_ONCE))
    excess = torch.log(total / len(states)) - log_counts.log_softmax(0)
    return excess.clamp(-_LARGEST_ERROR, _LARGEST_ERROR)
