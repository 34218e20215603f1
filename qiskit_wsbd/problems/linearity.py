"""Recognise a user's loss that is linear in the outputs, as a fidelity is.

Shifted rows then give its true curvature, and few shots do not bias it, so it trains as fast as an energy.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..circuits.readout import Readout
from .custom_loss import output_range, trial_outputs
from .losses import Linear
from .problem import CircuitProblem

# The least number of points of each kind that are tried, over all samples.
_POINTS = 256


def linearised(problem: CircuitProblem) -> CircuitProblem:
    """`problem` with a `Linear` loss of the same mean, or as it is if there is none."""
    readout, samples = problem.readout, len(problem.targets)
    low, high = output_range(readout)

    def loss(outputs: np.ndarray) -> np.ndarray:
        shape = *outputs.shape[:-2], samples, readout.size
        return problem.loss.value(np.broadcast_to(outputs, shape), problem.targets)

    with np.errstate(all="ignore"):
        # Probabilities add up to 1, so the loss of each certain outcome is its coefficient.
        origin = low if readout.probabilities else (low + high) / 2
        at_origin = np.zeros(samples) if readout.probabilities else loss(origin)
        reach = np.where(high > origin, high - origin, 1)
        slopes = (np.array([loss(origin + move) for move in np.diag(reach)]) - at_origin).T / reach
        offsets = at_origin - slopes @ origin
        tolerance = 1e-11 * np.abs(slopes * reach).max() + 1e-14 * np.abs(offsets).max()
        for outputs in _trials(readout, samples):
            error = np.abs(loss(outputs) - (outputs * slopes).sum(axis=-1) - offsets).max()
            if not error < tolerance < np.inf:
                return problem
    return replace(problem, targets=slopes, loss=Linear(float(offsets.mean())))


def _trials(readout: Readout, samples: int) -> Iterator[np.ndarray]:
    """Outputs of a typical size, within their range, and at its corners, where any hinge would show."""
    rng, shape = np.random.default_rng(0), (-(-_POINTS // samples), samples)
    yield trial_outputs(readout, shape[0] * samples).reshape(*shape, -1)
    if readout.probabilities:
        yield rng.dirichlet(np.full(readout.size, 0.5), shape)
        return
    low, high = output_range(readout)
    yield rng.uniform(low, high, (*shape, readout.size))
    yield np.where(rng.random((*shape, readout.size)) < 0.5, low, high)
    yield from (low[None], high[None])
