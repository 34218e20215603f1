"""Losses of one sample, as functions of a circuit's outputs.

Outputs are (..., samples, outputs). Targets have a row for each sample, which only the loss reads. The
formulas are those of qiskit-machine-learning's `evaluate` methods; the derivatives are the true ones, which
its cross-entropy `gradient` is not.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..circuits.readout import Readout

# Where qiskit-machine-learning clips a probability before its logarithm.
_SMALLEST = 1e-10
# Cross-entropy is flat where an expectation value is negative, and a fit would end there. So its quadratic
# model treats such a value, unless it is a rounding error, as this small positive one.
_LIFTED, _ROUNDING = 0.05, 3e-8


class Loss(ABC):
    """A loss, with what the chain rule and a Gauss-Newton model need of it.

    Attributes:
        linear: Whether it is the outputs' dot product with the targets.
        flat: Whether it is made of steps, as an error rate is, so that the chain rule gives 0.
    """

    linear = flat = False

    @abstractmethod
    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The loss of each sample."""

    @abstractmethod
    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Its derivative by each output."""

    @abstractmethod
    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the non-negative curvature, for each output, of a quadratic model to minimise."""

    def guard(self, outputs: np.ndarray, shots: int | None, readout: Readout) -> np.ndarray:
        """Outputs that were sampled with `shots`, kept away from where the loss blows up."""
        return outputs

    def labels(self, targets: np.ndarray) -> np.ndarray:
        """The columns of `targets` by which samples are alike."""
        return targets

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        """Outputs that ignore the features, as (guesses, outputs). A useful model beats them all."""
        return np.average(targets, axis=0, weights=weights)[None]


def mixed_outputs(readout: Readout) -> np.ndarray:
    """The outputs of a random state, as (1, outputs)."""
    return np.full((1, readout.size), readout.constants + readout.probabilities / readout.size)


class Linear(Loss):
    """Σ target·output + offset: an energy, a fidelity, or the expected loss over a sampled class."""

    linear = True

    def __init__(self, offset: float = 0.0) -> None:
        self.offset = offset

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs * targets).sum(axis=-1) + self.offset

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets, np.zeros(outputs.shape)

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        return mixed_outputs(readout)


class Squared(Loss):
    """Σ (output − target)²."""

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return ((outputs - targets) ** 2).sum(axis=-1)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * (outputs - targets)

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.slope(outputs, targets), np.full_like(outputs, 2.0)


class Absolute(Loss):
    """Σ |output − target|. For curvature it takes that of the parabola through the mean residual."""

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs(outputs - targets).sum(axis=-1)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.sign(outputs - targets)

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = max(np.abs(outputs - targets).mean(), _SMALLEST)
        return self.slope(outputs, targets), np.full_like(outputs, 1 / residual)


class CrossEntropy(Loss):
    """−Σ target·log₂(output). Its curvature is the Fisher information 1/p."""

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -(targets * np.log2(np.maximum(outputs, _SMALLEST))).sum(axis=-1)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets * (outputs > _SMALLEST) / (np.maximum(outputs, _SMALLEST) * -math.log(2))

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        information = self.slope(np.where(outputs < -_ROUNDING, _LIFTED, outputs), np.array(-1.0))
        return -targets * information, information

    def guard(self, outputs: np.ndarray, shots: int | None, readout: Readout) -> np.ndarray:
        if shots is None:
            return outputs
        if readout.probabilities:  # half a count more for each class (the Krichevsky-Trofimov estimate)
            return (outputs * shots + 0.5) / (shots + outputs.shape[-1] / 2)
        return np.maximum(outputs, 0.5 / math.sqrt(shots))


class Weighted(Loss):
    """Another loss times each sample's weight, which is the last column of the targets."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.flat = loss, loss.flat

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets[:, -1] * self.loss.value(outputs, targets[:, :-1])

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return targets[:, -1:] * self.loss.slope(outputs, targets[:, :-1])

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self.loss.expand(outputs, targets[:, :-1])
        return targets[:, -1:] * slope, targets[:, -1:] * curvature

    def guard(self, outputs: np.ndarray, shots: int | None, readout: Readout) -> np.ndarray:
        return self.loss.guard(outputs, shots, readout)

    def labels(self, targets: np.ndarray) -> np.ndarray:
        return self.loss.labels(targets[:, :-1])

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        return self.loss.untrained(targets[:, :-1], readout, targets[:, -1])
