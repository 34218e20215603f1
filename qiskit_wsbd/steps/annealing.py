"""The default's update under noise, from a start that is far from a minimum.

With a learning rate η and gradients of variance v, noise holds each parameter about η·v/4 above its minimum,
as a temperature would, and carries it over plateaus. So the rate has two limits, one from curvature and
one from a falling temperature. The second uses the whole squared gradient, so it also damps any oscillation
before it can grow. A fit returns a Polyak average, in which the remaining noise cancels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Measurement
from .base import Move, Probe, polyak_weight
from .tuning import Tuning

# The gates of a shared parameter are strongly coupled, so it counts as up to this many.
_MOST_GATES = 3
# Fewer parameters than this start no hotter.
_FEW = 6


@dataclass
class Annealing:
    """Damped Rotosolve steps with momentum, in units where each parameter has frequency 1.

    With running means h of a parameter's curvature and g² of its squared gradient, A = √(h² + g²) is the
    amplitude of its sinusoid. With k active parameters in its light cones, at the temperature τ:

        D = (A + 3·h)/4 + coupling·k·mean(A) + mean(g²)/(mean(A)·τ)
        velocity ← momentum·velocity − relaxation·atan2(gradient, D),    θ ← θ + velocity
    """

    velocity: np.ndarray
    curvature: np.ndarray
    square: np.ndarray
    visits: np.ndarray
    mean_square: float = 0.0
    sweeps: float = 0.0
    steps: int = 0

    def move(self, tuning: Tuning, probe: Probe, found: Measurement) -> Move:
        """Take in a measurement, and move."""
        info, active, live, crowd = probe.info, probe.active, probe.info.live_count, probe.info.crowd
        frequencies, data = probe.objective.frequencies, info.samples > 1
        # A parameter held at a bound keeps a large gradient, which would be mistaken for noise.
        frequency, free = frequencies[active], probe.movable(found.gradient)
        slope = free * found.gradient / frequency
        amplitudes = self._remember(tuning, active, slope, found.curvature / frequency**2, data)

        # An energy with many parameters has few local minima for heat to cross.
        first = tuning.data_temperature / math.sqrt(crowd) if data else tuning.temperature / max(crowd, _FEW)
        # Over data it is the 1/t of Robbins and Monro.
        temperature = first / (1 + self.sweeps / tuning.memory) ** (1 if data else tuning.cooling)
        typical = amplitudes.sum() / np.count_nonzero(self.visits) or 1.0
        gates = np.bincount(active, np.minimum(info.occurrences[active], _MOST_GATES), info.size)
        coupled = np.maximum(info.nearby(gates)[active], 1)
        common = tuning.coupling * coupled * typical + self.mean_square / (typical * temperature)
        own = amplitudes[active]
        # A sinusoid's signed curvature leads straight to its minimum. A plain function may be unbounded, so
        # there an overshoot must die out by itself. Over a data set the temperature sets the step.
        signed = 0 if data else self.curvature[active] if probe.objective.model else own
        damping = common + (own + 3 * signed) / 4
        # At a maximum, two sides with equal counts leave a rounding error, whose sign would pick a direction.
        slope[np.abs(slope) < 1e-9 * (own + common)] = 0.0
        change = free * (
            tuning.momentum * self.velocity[active] - tuning.relaxation * np.arctan2(slope, damping)
        )
        self.velocity[active] = change

        # An average that cuts across a curved valley gains loss as |lag|⁴. So it is pulled along before that
        # can outweigh the excess loss from noise, in units of the mean amplitude, that it removes.
        lag = (probe.x - probe.solution) * frequencies
        lag[active] += change
        averaging = polyak_weight(self.steps, tuning.averaging)
        if length := math.sqrt(lag @ lag * (crowd / live)):
            excess = (
                crowd * self.mean_square / (typical * (common.mean() + (0 if data else typical) + 1e-300))
            )
            averaging = max(averaging, 1 - (excess / 2) ** 0.25 / length)
        self.sweeps, self.steps = self.sweeps + len(active) / live, self.steps + 1
        gain = self.square[active] / (own + common + 1e-300)
        return Move(change / frequency, free * found.gradient, found.loss, gain, averaging=averaging)

    def _remember(
        self, tuning: Tuning, active: np.ndarray, slope: np.ndarray, curvature: np.ndarray, data: bool
    ) -> np.ndarray:
        """Update the running means, and return the amplitude of every parameter."""
        self.visits[active] += 1
        even, rate, square = 1 / self.visits[active], 1 / tuning.memory, slope**2
        self.curvature[active] += np.maximum(rate / 2 if data else 2 * rate, even) * (
            curvature - self.curvature[active]
        )
        self.square[active] += np.maximum(rate, even) * (square - self.square[active])
        self.mean_square += max(rate, 1 / (self.steps + 1)) * (square.sum() / len(active) - self.mean_square)
        return np.sqrt(self.curvature**2 + self.square)
