"""The classical head: a scale and an offset on each of the circuit's outputs.

The circuit is trained under a fixed scale, so that the loop sees one loss throughout. The head is fitted
last, from one job, which also undoes the shrinking of outputs that a device's noise causes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ..circuits.readout import Readout
from ..problems.losses import Loss


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """Those of each class. A single logit is that of the second of two classes."""
    logits = np.concatenate([0 * logits, logits], -1) if logits.shape[-1] == 1 else logits
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


@dataclass(frozen=True)
class LogLoss(Loss):
    """The cross-entropy, in nats, of logits against one-hot targets with this much label smoothing."""

    smoothing: float

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -(self._smoothed(targets) * log_probabilities(outputs)).sum(axis=-1)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.expand(outputs, targets)[0]

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        read = np.s_[..., -outputs.shape[-1] :]
        probabilities = np.exp(log_probabilities(outputs))[read]
        return probabilities - self._smoothed(targets)[read], probabilities * (1 - probabilities)

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        logits = np.log(super().untrained(self._smoothed(targets), readout, weights))
        return np.diff(logits) if readout.size == 1 else logits

    def _smoothed(self, targets: np.ndarray) -> np.ndarray:
        return (1 - self.smoothing) * targets + self.smoothing / targets.shape[-1]


@dataclass(frozen=True)
class Scaled(Loss):
    """Another loss, of the outputs times `scale`."""

    loss: Loss
    scale: float

    def value(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.loss.value(self.scale * outputs, targets)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.scale * self.loss.slope(self.scale * outputs, targets)

    def expand(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self.loss.expand(self.scale * outputs, targets)
        return self.scale * slope, self.scale**2 * curvature

    def untrained(self, targets: np.ndarray, readout: Readout, weights: Any = None) -> np.ndarray:
        return self.loss.untrained(targets, readout, weights) / self.scale


def fitted_head(loss: Loss, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The scales and offsets, as (2, outputs), that minimise the summed `loss` of scale·outputs + offset.

    A standard normal prior about 1 and 0 holds them where samples are few, or the classes separable.
    """
    terms, weights = np.array([outputs, np.ones_like(outputs)]), weights / weights.mean()

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        moved = outputs + (flat.reshape(2, 1, -1) * terms).sum(axis=0)
        gradient = weights @ (loss.slope(moved, targets) * terms)
        return weights @ loss.value(moved, targets) + flat @ flat / 2, gradient.ravel() + flat

    found = minimize(objective, np.zeros(2 * outputs.shape[1]), jac=True, method="L-BFGS-B")
    return found.x.reshape(2, -1) + np.array([[1], [0]])
