"""The one way to ask about a loss: a request, which can be priced or measured."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..circuits.colouring import Cones
from ..cost import Cost, Prices
from ..runners.base import Capabilities
from ..runners.metering import Meter
from .model import Model
from .shifts import Expansion, Points, Rule


@dataclass(frozen=True, eq=False, kw_only=True)
class Info:
    """What is known of a loss before anything is measured.

    Attributes:
        capabilities: What its runner can do.
        live: Which parameters are worth training.
        occurrences: For each parameter, the gates that parameter shift has to move.
        periodic: Which parameters can be moved by 2π with no effect.
        samples: The number of samples; 1 for an energy or a black box.
        bases: The circuits that one row takes.
        linear: Whether the loss is linear in a circuit's outputs, as an energy is.
        affine: Whether every angle is a constant mix of the parameters.
        basis_norms: The size of each basis's terms, if shots can be shared unequally among several. Else [1].
        prices: What its work costs, as the budget counts it.
        scale: The size of the loss's largest term that can change, or 0 if that is unknown.
        cones: The parameters' light cones, if those of one colour are shifted in the same circuit.
    """

    capabilities: Capabilities
    live: np.ndarray
    occurrences: np.ndarray
    periodic: np.ndarray
    samples: int = 1
    bases: int = 1
    linear: bool = False
    affine: bool = False
    scale: float = 0.0
    basis_norms: np.ndarray = field(default_factory=lambda: np.ones(1))
    prices: Prices = field(default_factory=Prices)
    cones: Cones | None = None

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.live)

    @cached_property
    def live_count(self) -> int:
        """The number of live parameters."""
        return int(np.count_nonzero(self.live))

    def rows(self, active: np.ndarray) -> int:
        """The rows that it takes to move each of the `active` parameters one way."""
        return self.cones.count(active) if self.cones else len(active)

    @cached_property
    def sharing(self) -> float:
        """The live parameters that one row shifts, on average."""
        return self.live_count / self.rows(np.flatnonzero(self.live)) if self.cones else 1.0

    @cached_property
    def crowd(self) -> float:
        """The live parameters that one of them interacts with, itself included. Without cones, all."""
        return float(np.mean(self.nearby(1.0 * self.live)[self.live])) if self.cones else self.live_count

    def nearby(self, values: np.ndarray) -> np.ndarray:
        """For each parameter, the sum of `values` over those that it interacts with."""
        return self.cones.neighbours @ values if self.cones else np.full(len(values), values.sum())


@dataclass(slots=True)
class Request:
    """One job's question.

    Attributes:
        x: The point, with all parameters.
        active: Sorted indices of the parameters that the rule moves.
        rule: Which rows to run, and how to combine them.
        batch: The indices of the samples, or None for all.
        shots: The shots of each circuit, held to what the runner allows. None for the most.
        repeats: How many times the unshifted point is run.
        copies: How many times each row is run, as (rows of a sample or 1, 1), with the unshifted rows last.
            With a column for each of `Info.basis_norms`, it says so for each basis. Only a side of a
            `Stencil` that has no weight may have none.
    """

    x: np.ndarray
    active: np.ndarray
    rule: Rule
    batch: np.ndarray | None = None
    shots: int | None = None
    repeats: int = 1
    copies: np.ndarray | None = None

    @classmethod
    def at(cls, points: np.ndarray, batch: np.ndarray | None = None, shots: int | None = None) -> Request:
        """The request for the loss at each of (points, size)."""
        size = points.shape[1]
        return cls(np.zeros(size), np.arange(size), Points(points), batch, shots)

    @property
    def points(self) -> np.ndarray:
        """The whole points of a `Points` rule."""
        assert isinstance(self.rule, Points)
        points = np.tile(self.x, (len(self.rule.offsets), 1))
        points[:, self.active] += self.rule.offsets
        return points


@dataclass(slots=True)
class Measurement:
    """The answer to a request. Its variances are those of shot noise, not of the choice of samples.

    What the rule does not give is None.

    Attributes:
        sample_losses: The loss of each sample, as (points, samples). A rule with derivatives has one point.
        loss_variance: The variance of the batch's mean loss at each point.
        gradient: The batch's mean derivative by each active parameter.
        curvature: Its mean curvature along each. For a linear loss it is the second derivative, under
            parameter shift without the cross terms of a parameter's gates. Otherwise it is the diagonal of
            the Gauss-Newton matrix, whose variance is not estimated.
        sample_gradients: (samples, active).
        factor: (samples·outputs, active), whose square is the Gauss-Newton matrix. None for a linear loss.
        basis_variance: The variance of one shot in each basis, where the request shared shots among them.
        population: The number of samples that the batch was drawn from.
    """

    sample_losses: np.ndarray
    loss_variance: np.ndarray
    gradient: Any = None
    gradient_variance: Any = None
    curvature: Any = None
    curvature_variance: Any = None
    sample_gradients: Any = None
    factor: np.ndarray | None = None
    basis_variance: np.ndarray | None = None
    population: int = 1

    @classmethod
    def of_one_value(cls, expansion: Expansion) -> Measurement:
        """The measurement of a loss that is its own single output, as a black box is."""
        loss, first, second, _ = expansion
        found = cls(loss.mean, loss.variance[0], first.mean.ravel(), first.variance.ravel())
        if second:
            found.curvature, found.curvature_variance = second.mean.ravel(), second.variance.ravel()
        found.sample_gradients = found.gradient[None]
        return found

    @property
    def loss_error(self) -> np.ndarray:
        """The variance of each of `losses` about the loss over all samples."""
        return self._with_sampling(self.loss_variance, self.sample_losses.T)

    @property
    def gradient_error(self) -> np.ndarray:
        """The variance of `gradient` about the gradient over all samples."""
        return self._with_sampling(self.gradient_variance, self.sample_gradients)

    def _with_sampling(self, shot_noise: np.ndarray, by_sample: np.ndarray) -> np.ndarray:
        covered = self.samples / self.population
        if covered >= 1:
            return shot_noise
        # A single sample shows no spread, so all of its value could be chance.
        spread = by_sample.var(axis=0, ddof=1) if self.samples > 1 else by_sample[0] ** 2
        return covered * shot_noise + (1 - covered) * spread / self.samples

    @property
    def samples(self) -> int:
        """The size of the batch."""
        return self.sample_losses.shape[1]

    @property
    def losses(self) -> np.ndarray:
        """The batch's mean loss at each point."""
        return self.sample_losses.sum(axis=1) / self.samples

    @property
    def loss(self) -> float:
        """That of the first point."""
        return (
            self.sample_losses.item(0)
            if self.samples == 1
            else float(self.sample_losses[0].sum()) / self.samples
        )


class Objective(ABC):
    """A loss on whatever evaluates it.

    Attributes:
        info: What is known of it.
        meter: Its cost so far.
        model: Its circuit, unless it is a black box.
    """

    info: Info
    meter: Meter
    model: Model | None = None

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.info.size

    @property
    def noisy(self) -> bool:
        """Whether asking twice about the same samples can give different answers."""
        return self.info.capabilities.noise != "none"

    @property
    def frequencies(self) -> np.ndarray:
        """How fast the outputs typically turn with each parameter; 1 for a plain rotation."""
        return np.ones(self.size)

    @property
    def sample_order(self) -> np.ndarray:
        """The samples, arranged so that neighbours are alike."""
        return np.arange(self.info.samples)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the result should say about how the loss was evaluated."""
        return ()

    def doubt(self, x: np.ndarray) -> np.ndarray | None:
        """None if convergence at `x` stands. Else where to go on from, with any wrong guess corrected."""
        return None

    @property
    def constant_loss(self) -> float:
        """The loss of a model that has learnt nothing, if that is known."""
        return math.nan

    @abstractmethod
    def price(self, request: Request) -> Cost:
        """What `request` would cost."""

    def measure(self, request: Request) -> Measurement:
        """Pay for `request` and answer it, or raise `BudgetExhausted` before anything is sent."""
        self.meter.admit(self.price(request), self.info.capabilities)
        found = self._answer(request)
        found.population = self.info.samples
        return found

    def for_free(self, points: np.ndarray) -> Measurement | None:
        """The loss at each point over all samples, if that takes no quantum time."""
        return None

    @abstractmethod
    def _answer(self, request: Request) -> Measurement: ...
