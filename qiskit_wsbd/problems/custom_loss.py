"""A user's own loss of each sample. Its derivatives by the outputs are classical, and so cost no circuits."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..circuits.readout import Classes, Readout
from .losses import CrossEntropy, Loss, mixed_outputs

NOT_SEPARABLE = "does not give each sample a value that depends on that sample alone"

# Central differences are relative to each output, so that a small probability stays positive.
_WIDTH, _LEAST_OUTPUT = 1e-4, 1e-6
# The samples that are tried alone, and the most numbers that one call for a derivative is given.
_TRIALS, _MOST_NUMBERS = 16, 1 << 18

Function = Callable[[np.ndarray, np.ndarray], Any]


def own_loss(function: Function, targets: np.ndarray, readout: Readout) -> tuple[Loss, np.ndarray] | None:
    """`function` as a loss, and the targets to give that. None if it mixes samples, so that no batch will do.

    `function` takes (samples, outputs) and their rows of `targets`, and gives one value a sample.
    """
    numbered = np.column_stack([targets, np.arange(len(targets))])
    for loss in (CustomLoss(function, targets, readout), _WholeSetLoss(function, numbered, readout)):
        # One that holds a weight for each sample, say, fails in its own way on fewer of them.
        with suppress(Exception):
            if loss.separable:
                return loss, loss.targets
    return None


def trial_outputs(readout: Readout, samples: int) -> np.ndarray:
    """Arbitrary outputs of the size that a circuit gives, as (samples, outputs)."""
    draws = np.random.default_rng(0).uniform(-0.9, 0.9, (samples, readout.size))
    if readout.probabilities:
        return (1 + draws) / (1 + draws).sum(axis=1, keepdims=True)
    return readout.constants + readout.scale * draws


class CustomLoss(Loss):
    """A function that takes any samples, with the targets of the whole data set to try it on."""

    def __init__(self, function: Function, targets: np.ndarray, readout: Readout) -> None:
        self.function, self.targets, self._trial = function, targets, trial_outputs(readout, len(targets))
        self._range = output_range(readout)

    @property
    def separable(self) -> bool:
        """Whether samples have the same values alone as among the others."""
        rows = np.linspace(0, len(self.targets) - 1, _TRIALS).astype(int)
        alone = [self.value(self._trial[[row]], self.targets[[row]])[0] for row in rows]
        together = self.value(self._trial[rows], self.targets[rows])
        whole = self.value(self._trial, self.targets)[rows]
        rounding = 1e-12 * np.abs(whole[np.isfinite(whole)]).max(initial=0)
        return np.allclose(np.array([alone, together]), whole, rtol=1e-9, atol=rounding, equal_nan=True)

    @cached_property
    def flat(self) -> bool:  # type: ignore[override]
        # Each of a few samples is tried at several outputs, since a hinge is flat on one side.
        rows = np.resize(np.arange(len(self.targets)), max(len(self.targets), 4 * _TRIALS))
        low, high = self._range
        outputs = np.random.default_rng(0).uniform(low, high, (len(rows), len(low)))
        return not self.slope(outputs, self.targets[rows]).any()

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        rows = np.array(outputs).reshape(-1, outputs.shape[-1])
        return self._call(rows, np.tile(targets, (len(rows) // len(targets), 1))).reshape(outputs.shape[:-1])

    def _call(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # trials and differences may step outside its domain
            values = np.asarray(self.function(outputs, targets), dtype=float)
        return values.reshape(len(outputs), -1).sum(axis=1)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._derivatives(outputs, targets)[0]

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self._derivatives(outputs, targets)
        # A loss made of straight pieces has no curvature to hold a step back, so its slope stands in.
        return slope, np.maximum(curvature, np.abs(slope).mean())

    def guard(self, outputs: np.ndarray, shots: int | None, readout: Readout) -> np.ndarray:
        if not shots or not self._steep_at_an_end:
            return outputs
        if readout.probabilities:
            return CrossEntropy().guard(outputs, shots, readout)
        low, high = self._range
        margin = (high - low) / (4 * math.sqrt(shots))
        return np.clip(outputs, low + margin, high - margin)

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        labels = self.labels(targets)
        if (labels == labels[0]).all():  # the best constant is then the very aim of training
            return mixed_outputs(readout)
        guesses = [mixed_outputs(readout), trial_outputs(readout, _TRIALS)]
        mean = super().untrained(labels, readout, weights)
        if mean.shape[1] == readout.size and not (readout.probabilities and abs(mean.sum() - 1) > 1e-9):
            guesses.append(np.clip(mean, *self._range))
        return np.vstack(guesses)

    @cached_property
    def _steep_at_an_end(self) -> bool:
        """Whether it blows up, as a logarithm does, at either end of the outputs' range."""
        low, high = self._range

        def steepest(share: float) -> float:
            outputs = np.broadcast_to(low + share * (high - low), self._trial.shape)
            return np.abs(self.slope(outputs, self.targets)).max()

        return not (steepest(1e-5) <= 10 * steepest(1e-2) and steepest(1 - 1e-5) <= 10 * steepest(1 - 1e-2))

    def _derivatives(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second by each output. At the edge of the loss's domain the first is one-sided."""
        size, widths = outputs.shape[-1], _WIDTH * np.maximum(np.abs(outputs), _LEAST_OUTPUT)
        # Many moves go in one call, since on a small batch a call costs more than its arithmetic.
        units = np.eye(size)
        units = np.vstack([units, -units, np.zeros(size)]).reshape(-1, *[1] * (outputs.ndim - 1), size)
        length = max(1, _MOST_NUMBERS // outputs.size)
        pieces = (outputs + widths * units[start : start + length] for start in range(0, len(units), length))
        values = np.moveaxis(np.concatenate([self.value(piece, targets) for piece in pieces]), 0, -1)
        centre = values[..., -1:]
        with np.errstate(invalid="ignore"):
            rise, fall = values[..., :size] - centre, centre - values[..., size:-1]
            rise, fall = np.where(np.isfinite(rise), rise, fall), np.where(np.isfinite(fall), fall, rise)
            bend = rise - fall
        bend[bend < 1e-14 * np.abs(centre)] = 0  # a rounding error
        return (rise + fall) / (2 * widths), bend / widths**2


class _WholeSetLoss(CustomLoss):
    """A function that takes only the whole data set. The last column of its targets numbers the samples."""

    def labels(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, :-1]

    def _call(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        places, values = targets[:, -1].astype(int), np.empty(len(outputs))
        waiting = np.arange(len(outputs))
        while len(waiting):  # a call has one place for each sample
            taken, first = np.unique(places[waiting], return_index=True)
            whole = np.tile(self._trial[0], (len(self._trial), 1))  # the other samples' values are dropped
            whole[taken] = outputs[waiting[first]]
            values[waiting[first]] = super()._call(whole, self.targets[:, :-1].copy())[taken]
            waiting = np.delete(waiting, first)
        return values


def output_range(readout: Readout) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on each output."""
    if isinstance(readout, Classes):
        return np.zeros(readout.size), np.ones(readout.size)
    reach = np.array([np.abs(op.coeffs).sum() for op in readout.operators]) - np.abs(readout.constants)
    return readout.constants - reach, readout.constants + reach
