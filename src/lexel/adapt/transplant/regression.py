"""Fitting linear maps by least squares."""

import torch


def ridge_regression(
    given: torch.Tensor, wanted: torch.Tensor, ridge: float, main_columns: int | None = None
) -> torch.Tensor:
    """The map that takes the rows of `given` nearest to those of `wanted`.

    `ridge` is the penalty, as a share of the squared length of a typical main column. That is the
    median, since a few of a model's dimensions are far larger than the rest.
    """
    given = given.double()
    gram = given.T @ given
    gram.diagonal().add_(ridge * gram.diagonal()[:main_columns].median())
    return torch.linalg.solve(gram, given.T @ wanted.double()).float()


def constant_direction(states: torch.Tensor) -> torch.Tensor:
    """The row whose logit is nearest to 1 in every state. It stands in for a bias."""
    return ridge_regression(states, torch.ones_like(states[:, 0]), 1e-4)
