"""The rules by which a request finds derivatives."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..circuits.colouring import Cones
from ..runners.base import Readings
from .bounds import Bounds


class Points(NamedTuple):
    """No derivatives: the loss with each row of `offsets`, shaped (points, active), added."""

    offsets: np.ndarray


class ParameterShift(NamedTuple):
    """Exact derivatives, from two rows for each gate. A black box takes central differences.

    Attributes:
        curvature: Whether curvatures and each sample's gradient are wanted too. They take no more rows.
        light_cones: Whether those leave out the noise of the terms that a gate cannot reach.
        variances: Whether a gradient without curvature needs them. If not, they may be NaN.
    """

    curvature: bool = True
    light_cones: bool = True
    variances: bool = True


class ForwardDifference(NamedTuple):
    """First derivatives from one row for each parameter if values are precise, else by parameter shift."""


class Expansion(NamedTuple):
    """Outputs as (samples, outputs), and their first and second derivatives as (samples, active, outputs)."""

    outputs: Readings
    first: Readings
    second: Readings | None = None
    basis_variance: np.ndarray | None = None

    def summed(self, weights: np.ndarray, constants: np.ndarray | float) -> Expansion:
        """Add up the parts of one observable, with (active, parts) Horvitz-Thompson weights."""

        def total(readings: Readings) -> Readings:
            mean, variance = readings
            spread = weights * variance + weights * (weights - 1) * mean**2
            return Readings((weights * mean).sum(axis=-1, keepdims=True), spread.sum(axis=-1, keepdims=True))

        mean, variance = (part.sum(axis=-1, keepdims=True) for part in self.outputs)
        return Expansion(
            Readings(mean + constants, variance), total(self.first), self.second and total(self.second)
        )


class Stencil(NamedTuple):
    """A finite-difference rule that moves whole parameters. Each field is (samples or 1, sides, active).

    Attributes:
        offsets: How far each side moves its parameter.
        first: The weight, in the first derivative, of the change in the outputs on that side.
        second: Its weight in the second derivative, if the rule gives one.
        light_cones: Whether to leave out the noise of the terms that a parameter cannot reach.
        basis_weights: (active, bases), for a request that runs only a random sample of the bases: 1 ÷ the
            chance of each that was drawn, and else 0.
    """

    offsets: np.ndarray
    first: np.ndarray
    second: np.ndarray | None = None
    light_cones: bool = False
    basis_weights: np.ndarray | None = None

    def apply(self, readings: Readings) -> Expansion:
        """Combine readings of the shape (samples, 1 + sides·active, outputs), the unshifted point first."""
        mean, variance = readings
        shape = len(mean), self.first.shape[1], -1, mean.shape[2]
        changes = Readings((mean[:, 1:] - mean[:, :1]).reshape(shape), variance[:, 1:].reshape(shape))
        return self._combined(Readings(mean[:, 0], variance[:, 0]), changes, variance[:, :1])

    def apply_within(self, cones: Cones, chosen: np.ndarray, readings: Readings) -> Expansion:
        """Combine readings of the cones' parts, as (samples, 1 + sides·rows, parts), for the `chosen`."""
        (mean, variance), sides, size = readings, self.first.shape[1], cones.outputs[-1] + 1
        mover, part = cones.reached[chosen].nonzero()
        row = 1 + (mean.shape[1] - 1) // sides * np.arange(sides)[:, None] + cones.rows(chosen)[mover]

        def summed(by_pair: np.ndarray) -> np.ndarray:
            sums = _added(by_pair, mover * size + cones.outputs[part], len(chosen) * size)
            return sums.reshape(*by_pair.shape[:-1], len(chosen), size)

        outputs = Readings(*(_added(values[:, 0], cones.outputs, size) for values in readings))
        changes = Readings(summed(mean[:, row, part] - mean[:, :1, part]), summed(variance[:, row, part]))
        return self._combined(outputs, changes, summed(variance[:, 0, part]))

    def _combined(self, outputs: Readings, changes: Readings, center_variance: np.ndarray) -> Expansion:
        """`changes` is (samples, sides, active, outputs), with the variances of the shifted rows alone."""

        def combined(weights: np.ndarray) -> Readings:
            w = weights[..., None]
            spread = (w * w * changes.variance).sum(axis=1) + w.sum(axis=1) ** 2 * center_variance
            return Readings((w * changes.mean).sum(axis=1), spread)

        return Expansion(
            outputs, combined(self.first), None if self.second is None else combined(self.second)
        )


def _added(values: np.ndarray, labels: np.ndarray, size: int) -> np.ndarray:
    """The sums over the last axis of the values with each label."""
    flat = values.reshape(math.prod(values.shape[:-1]), len(labels))
    cells = labels + size * np.arange(len(flat))[:, None]
    return np.bincount(cells.ravel(), flat.ravel(), len(flat) * size).reshape(*values.shape[:-1], size)


Rule = Points | ParameterShift | ForwardDifference | Stencil


def sinusoid(frequencies: np.ndarray, phases: np.ndarray, signs: np.ndarray | None = None) -> Stencil:
    """Shifts of ±phase/frequency, which are exact for a sinusoid of that frequency.

    With `signs`, shaped (samples, active), each parameter moves one way only. The even part of the change
    then remains in the gradient, with a random sign that averages it out.
    """
    first = frequencies / np.sin(phases)
    if signs is not None:
        return Stencil((signs * phases / frequencies)[:, None], (signs * first)[:, None])
    sides = np.array([[[1.0], [-1.0]]])
    second = np.abs(sides) * frequencies**2 / (2 - 2 * np.cos(phases))
    return Stencil(sides * phases / frequencies, sides * first / 2, second)


SLOT_RULE = sinusoid(np.ones(1), np.full(1, np.pi / 2))


def parabola(x: np.ndarray, active: np.ndarray, sizes: np.ndarray, bounds: Bounds | None) -> Stencil:
    """The parabola through three points: at ±size, or both to one side next to a bound."""
    a, b = sizes, -sizes
    if bounds is not None:
        below, above = x[active] - bounds.low[active], bounds.high[active] - x[active]
        h = np.minimum(sizes, (below + above) / 3)
        a, b = np.where(above < h, -2 * h, h), np.where(below < h, 2 * h, -h)
    offsets = np.array([[a, b]])
    # A parameter that its bounds pin gets weights of zero.
    second = 2 / np.where(a == 0, np.inf, offsets * (offsets - offsets[:, ::-1]))
    return Stencil(offsets, -second * offsets[:, ::-1] / 2, second)
