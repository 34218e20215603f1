"""The opening for an exact loss over a data set. Its curvature is held as a factor F of the matrix FᵀF."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Info, Measurement, Request
from ..problems.batches import EVALUATION_SAMPLES, stratified_batch
from .base import Evidence, Move, Probe, polyak_weight
from .rules import exact_derivatives
from .start import beats_a_constant
from .tuning import Tuning

# Size limits: of a batch, and of the data beyond which passes over all of it cost far more than they can add.
_LARGEST_BATCH, _LARGEST_FINISH = 512, 4096


@dataclass
class GaussNewton:
    """Levenberg-Marquardt steps on half of the P live parameters, from a batch of b samples that grows.

    With F the batch's Gauss-Newton factor on the active parameters and h̄ the mean of its running diagonal,
    x ← x − √(b₀/b)·(FᵀF + h̄·∛(P/b))⁻¹·g/relaxation. The solution is a running average of the iterates.
    """

    diagonal: np.ndarray
    gain: np.ndarray
    visits: np.ndarray
    seen: int = 0
    cursor: float = -1.0
    good: bool = False

    @staticmethod
    def block(tuning: Tuning, info: Info) -> int:
        """How many parameters a step should have."""
        return max(math.ceil(info.live_count / 2), 2)

    def done(self, tuning: Tuning, probe: Probe) -> bool:
        """Whether the finish should take over."""
        samples = probe.info.samples
        possible = probe.batch is None and samples <= _LARGEST_FINISH
        return possible and (self.good or self.seen >= opening_length(samples))

    def move(self, tuning: Tuning, probe: Probe) -> Move:
        """One step. The first only judges the start, by its loss."""
        t, active, batch, order = probe.index, probe.active, probe.batch, probe.objective.sample_order
        if self.cursor < 0:
            self.cursor = probe.rng.random()
            if not probe.explore and not probe.info.linear:
                some, _ = stratified_batch(order, EVALUATION_SAMPLES, self.cursor)
                found = probe.objective.measure(Request.at(probe.x[None], some))
                self.good = beats_a_constant(probe, found) > tuning.sigmas
                return Move(
                    np.zeros(len(active)),
                    np.zeros(len(active)),
                    found.loss,
                    evidence=Evidence(0, differentiated=False),
                )
        # A good start gets the larger batches and shorter steps of a later time.
        growth = 1 + 2 * self.good + t / tuning.job_growth
        if probe.batch_size is None:
            count = min(int(tuning.least_batch * growth), _LARGEST_BATCH)
            batch, self.cursor = stratified_batch(order, count, self.cursor)
        found = exact_derivatives(probe, batch)
        g, factor, size = found.gradient, _opening_factor(found), found.samples

        self.seen += size
        self.visits[active] += 1
        rate = np.maximum(tuning.memory**-2, 1 / self.visits[active])
        self.diagonal[active] += rate * (np.einsum("rk,rk->k", factor, factor) - self.diagonal[active])
        typical = self.diagonal.sum() / np.count_nonzero(self.visits) or 1.0
        self.gain[active] += rate * (g * g / (self.diagonal[active] + typical) - self.gain[active])
        newton = damped_solve(factor, typical * math.cbrt(probe.info.live_count / size), g)
        delta = np.clip(-newton / (tuning.relaxation * math.sqrt(growth)), -1, 1)
        averaging = polyak_weight(t, tuning.averaging)
        return Move(delta, g, found.loss, self.gain[active], averaging=averaging, evidence=Evidence(size))


def opening_length(samples: int) -> float:
    """The samples to see before the finish. With few, a pass over all of them costs little more."""
    return samples * min(max(samples / 10, 2), 8)


def factor_of(found: Measurement) -> np.ndarray:
    """The Gauss-Newton factor, or for a linear loss, which has none, a stand-in.

    A sinusoid's curvature is as large as its slope, so the stand-in is the samples' gradients, scaled so
    that FᵀF has their root mean square on its diagonal.
    """
    if found.factor is not None:
        return found.factor
    typical = math.sqrt(np.mean(found.sample_gradients**2)) or 1.0
    return found.sample_gradients / math.sqrt(typical * found.samples)


def _opening_factor(found: Measurement) -> np.ndarray:
    """`factor_of`, but the mean of a stand-in's rows goes on the diagonal.

    Left in the rows, it would act as a curvature along the gradient that is as large as the whole trace.
    """
    factor = factor_of(found)
    if found.factor is not None:
        return factor
    mean = factor.mean(axis=0)
    return np.vstack([factor - mean, np.diag(mean * math.sqrt(found.samples))])


def damped_solve(factor: np.ndarray, damping: float, vector: np.ndarray) -> np.ndarray:
    """(FᵀF + damping)⁻¹·vector, through the smaller of FᵀF and FFᵀ."""
    wide = len(factor) < len(vector)
    gram = factor @ factor.T if wide else factor.T @ factor
    gram.flat[:: len(gram) + 1] += damping
    if wide:
        return (vector - np.linalg.solve(gram, factor @ vector) @ factor) / damping
    return np.linalg.solve(gram, vector)
