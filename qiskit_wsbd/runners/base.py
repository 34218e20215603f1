"""What every runner does: rows of angles in, readings out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..circuits.lowering import LoweredCircuit
from ..circuits.readout import Readout
from .tariff import Tariff

# Given the outputs, the derivative of a loss by each of them.
Cotangent = Callable[[np.ndarray], np.ndarray]

_BOTH_WAYS = np.array([[[np.pi / 2], [-np.pi / 2]]])


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a runner can do.

    Attributes:
        route: Its name, as results report it.
        shots: The most shots that a circuit may take. None if values are exact, or the shots are hidden.
        least_shots: Below this many shots, a circuit gets no cheaper.
        noise: "shots" if all outputs of a basis come from the same real shots; "gaussian" if noise of a
            fixed size is added to exact values, as reference Estimators do; else "none" or "other".
        precise: Whether values are exact to double precision, so that tiny differences are safe.
        billed: Whether it stands for real, paid hardware.
        sends_jobs: Whether its work leaves as jobs, each of which is paid for and journalled as it is sent.
        built_in: Whether it stands for the built-in simulator, which may be asked for a job in pieces.
        notes: What the result should say about the choice of this runner.
    """

    route: str
    shots: int | None = None
    least_shots: int = 1
    noise: Literal["none", "shots", "gaussian", "other"] = "none"
    precise: bool = False
    billed: bool = False
    sends_jobs: bool = False
    built_in: bool = False
    notes: tuple[str, ...] = ()


class Readings(NamedTuple):
    """Measured values, and the variance that shot noise gives each of them."""

    mean: np.ndarray
    variance: np.ndarray


@dataclass(eq=False)
class Runner(ABC):
    """Runs one lowered circuit.

    Only `run` is needed. Shifts and derivatives are built on it, and a runner with a faster way to the same
    distribution of answers overrides them. Everywhere, `angles` is (rows, all slots) and `shots` is the
    number for each circuit, or None for exact values.
    """

    circuit: LoweredCircuit
    readout: Readout
    capabilities: Capabilities
    tariff: Tariff
    rng: np.random.Generator

    @abstractmethod
    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        """The outputs, as (rows, outputs)."""

    def by_basis(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        """Each basis's part of a single observable, as (rows, bases, 1), if the noise is "shots".

        A job has one number of shots, so a basis gets more by being run several times. `copies`, shaped
        (rows, bases), says how often. A basis that is not run reads 0.
        """
        raise NotImplementedError(f"{self.capabilities.route} cannot share shots among bases.")

    def shifted(self, angles: np.ndarray, slots: np.ndarray, shots: int | None, repeats: int = 1) -> Readings:
        """Run each row `repeats` times as it is, and once with each of `slots` moved by +π/2 and by −π/2.

        The result is (rows, 1 + 2·slots, outputs), in that order.
        """
        rows = displaced(angles, slots, _BOTH_WAYS, repeats)
        flat = rows.reshape(rows.shape[0] * rows.shape[1], rows.shape[2])
        return pooled(self.run(flat, shots), len(angles), repeats)

    def jacobian(
        self, angles: np.ndarray, slots: np.ndarray, shots: int | None, repeats: int = 1
    ) -> tuple[Readings, Readings]:
        """The outputs, and their derivatives as (rows, slots, outputs), by parameter shift."""
        (mean, variance), k = self.shifted(angles, slots, shots, repeats), 1 + len(slots)
        slopes = Readings((mean[:, 1:k] - mean[:, k:]) / 2, (variance[:, 1:k] + variance[:, k:]) / 4)
        return Readings(mean[:, 0], variance[:, 0]), slopes

    def vjp(
        self, angles: np.ndarray, slots: np.ndarray, shots: int | None, cotangent: Cotangent
    ) -> tuple[Readings, Readings]:
        """The outputs, and each row's vector-Jacobian product as (rows, slots)."""
        outputs, jacobian = self.jacobian(angles, slots, shots)
        return outputs, products(jacobian, cotangent(outputs.mean))


def products(jacobian: Readings, weights: np.ndarray) -> Readings:
    """The derivatives of a weighted sum of the outputs, from (rows, slots, outputs) and (rows, outputs)."""
    weights = weights[:, :, None]
    return Readings((jacobian.mean @ weights)[:, :, 0], (jacobian.variance @ (weights * weights))[:, :, 0])


def displaced(
    centers: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    repeats: int,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Each center with one group of `columns` moved at a time, then `repeats` times unmoved.

    `offsets` is (centers, sides, columns), where any axis but the sides may have length 1. `groups` numbers
    each column's group; by default each has its own. The result is (centers, sides·groups + repeats, width).
    """
    groups = np.arange(len(columns)) if groups is None else groups
    k, sides = groups.max(initial=-1) + 1, offsets.shape[1]
    rows = np.empty((max(len(centers), len(offsets)), sides * k + repeats, centers.shape[1]))
    rows[:] = centers[:, None]
    rows[:, k * np.arange(sides)[:, None] + groups, columns] += offsets
    return rows


def pooled(readings: Readings, centers: int, repeats: int) -> Readings:
    """The readings of `displaced` rows by center, with its repeats averaged and put first."""
    both = np.array(readings).reshape(2, centers, -1, *readings.mean.shape[1:])
    unmoved = both[:, :, -repeats:]
    if repeats > 1:
        unmoved = unmoved.sum(axis=2, keepdims=True) / repeats
        unmoved[1] /= repeats
    both = np.concatenate([unmoved, both[:, :, :-repeats]], axis=2)
    return Readings(both[0], both[1])


def repeated(runner: Runner, rows: np.ndarray, shots: int | None, copies: np.ndarray | None) -> Readings:
    """Run each row as often as `copies` says, whose one column repeats for each sample."""
    if copies is None:
        return runner.run(rows, shots)
    copies = np.tile(copies[:, 0], len(rows) // len(copies))
    return averaged(runner.run(np.repeat(rows, copies, axis=0), shots), copies)


def averaged(readings: Readings, copies: np.ndarray) -> Readings:
    """The mean of each row's copies, given the readings of `np.repeat(rows, copies)`. No copy reads 0.

    An Estimator's variances ignore how its terms covary, and may be off several times over. The scatter among
    copies has no such bias, so each output's variances are rescaled by one factor, pooled over all rows:
    (scatter + 2·v) / (the scatter that they predict + 2·v), where v is their mean.
    """
    row = np.repeat(np.arange(len(copies)), copies)
    runs = np.maximum(copies, 1)[:, None]
    sums = np.zeros((len(copies), 2, readings.mean.shape[1]))
    np.add.at(sums, row, np.stack(readings, axis=1))
    mean, reported = sums.swapaxes(0, 1) / runs
    scatter = ((readings.mean - mean[row]) ** 2).sum(axis=0)
    prior = 2 * readings.variance.sum(axis=0) / max(len(row), 1)
    predicted = ((runs - 1) * reported).sum(axis=0) + prior
    rescaled = reported * (scatter + prior) / np.where(predicted > 0, predicted, 1)
    # From a single shot an Estimator reports no variance at all, and the scatter is all there is.
    variance = np.where(predicted > 0, rescaled, scatter / max((runs - 1).sum(), 1))
    return Readings(mean, variance * (copies > 0)[:, None] / runs)
