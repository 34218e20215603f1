"""The default's update under noise, from a start near a minimum.

Every gradient is kept. Pooled by inverse variance, they say where each parameter's minimum lies, and how
surely. Each displacement from the start is then shrunk by empirical Bayes, so a parameter moves only as far
as the evidence says, and the next job's shots go to those whose uncertainty costs the most loss.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Measurement
from .base import Evidence, Move, Probe
from .shrinkage import shrink
from .tuning import Tuning


@dataclass
class Refining:
    """Pooled measurements. The arrays have an entry for each parameter, in units where it has frequency 1.

    Attributes:
        start: Where the fit began.
        held: Whether a symmetry holds it there.
        effort: The QPU seconds that it has had.
        noise: The variance of its gradient from one second.
        curvature: Its mean curvature.
        precision: The inverse variance of `gradient`.
        gradient: Its mean gradient, which was measured on average at `position`.
        position: That place, as a displacement from the start.
        target: The posterior mean of its minimum, likewise.
        uncertainty: The posterior variance of that, times `stiffness`: twice the loss at stake.
        stiffness: The curvature that its moves meet.
        velocity: Its last move.
        momentum: The share of that by which the next is predicted.
        damping: How much stiffer the parameters are when they move together than alone.
        damping_variance: How unsure that is.
        center_noise: The variance that the unshifted point adds to all curvatures alike.
        moved: Whether the evidence has been enough to leave the start.
    """

    start: np.ndarray
    held: np.ndarray
    effort: np.ndarray
    noise: np.ndarray
    curvature: np.ndarray
    precision: np.ndarray
    gradient: np.ndarray
    position: np.ndarray
    target: np.ndarray
    uncertainty: np.ndarray
    stiffness: np.ndarray
    velocity: np.ndarray
    momentum: float = 0.0
    damping: float = 1.0
    damping_variance: float = 1.0
    center_noise: float = 0.0
    moved: bool = False

    @classmethod
    def empty(cls, size: int) -> Refining:
        """The state before any measurement."""
        return cls(np.zeros(size), np.zeros(size, bool), *np.zeros((10, size)))  # type: ignore[arg-type]

    @property
    def unit_noise(self) -> np.ndarray:
        """`noise`, drawn halfway to its mean, since a few shots can show no spread at all."""
        return (self.noise + self.noise @ self.effort / self.effort.sum()) / 2 + 1e-150

    @property
    def travelled(self) -> float:
        """The typical displacement of the parameters that matter, in radians."""
        return math.sqrt(self.stiffness @ self.target**2 / (self.stiffness.sum() or 1.0))

    def observe(self, probe: Probe, found: Measurement, efforts: np.ndarray) -> None:
        """Pool a job's measurement with the earlier ones."""
        active, frequency = probe.active, probe.objective.frequencies[probe.active]
        here = (probe.x - self.start)[active] * frequency
        self.effort[active] += efforts
        share, fresh = efforts / self.effort[active], efforts.sum() / self.effort.sum()
        self.noise[active] += share * (found.gradient_error / frequency**2 * efforts - self.noise[active])
        self.curvature[active] += share * (found.curvature / frequency**2 - self.curvature[active])
        self.center_noise = (1 - fresh) ** 2 * self.center_noise + fresh**2 * found.loss_variance[0]
        slope, precision = found.gradient / frequency, efforts / self.unit_noise[active]

        # A gradient that differs from its forecast along the last move shows over- or undershoot. This is a
        # Kalman filter of the one number `damping`.
        stiffness, share = self.stiffness[active], precision / (self.precision[active] + precision)
        lever = stiffness / self.damping * (here - self.position[active])
        weight = lever * share * self.precision[active]
        self.damping_variance = 1 / (1 / self.damping_variance + weight @ lever)
        surprise = slope - stiffness * (here - self.target[active])
        self.damping = max(1.0, self.damping + self.damping_variance * (weight @ surprise))

        self.precision[active] += precision
        self.gradient[active] += share * (slope - self.gradient[active])
        self.position[active] += share * (here - self.position[active])

    def move(self, tuning: Tuning, probe: Probe, found: Measurement) -> Move:
        """Move the active parameters to the posterior mean of their minima."""
        active, frequencies = probe.active, probe.objective.frequencies
        free = (self.effort > 0) & ~self.held
        if not free.any():
            remaining = math.inf if (probe.info.live & ~self.held).any() else 0.0
            evidence = Evidence(0, None, remaining, moved=False)
            return Move(0 * found.gradient, found.gradient, found.loss, evidence=evidence)
        curvature, gradient = np.maximum(self.curvature[free], 0), self.gradient[free]
        floor = (tuning.least_curvature * curvature.mean()) ** 2 + self.unit_noise[free] / self.effort[free]
        # A large gradient counts too, which keeps any move within a radian.
        h = self.stiffness[free] = self.damping * np.sqrt(curvature**2 + floor + gradient**2)
        noise, root = 1 / (self.precision[free] * h), np.sqrt(h)
        posterior = shrink((self.position[free] - gradient / h) * root, noise)
        self.moved = self.moved or posterior.evidence > tuning.sigmas**2 / 2
        self.uncertainty[free] = posterior.variance + tuning.exploration * noise
        self.target[free] = self.moved * posterior.mean / root

        delta = probe.within((self.start + self.target / frequencies - probe.x)[active])

        self._follow(tuning, active, delta * frequencies[active])

        # Old gradients go stale: a curvature may be wrong, and each minimum shifts as the others move.
        moves = np.zeros(len(free))
        moves[active] = self.stiffness[active] * (delta * frequencies[active]) ** 2
        others = probe.info.nearby(moves)[free] / math.sqrt(probe.info.crowd)
        blur = tuning.staleness * self.damping * (moves[free] + others)
        self.precision[free] = 1 / (h * (noise + blur))
        self.damping_variance += tuning.staleness * self.damping**2
        remaining = math.inf
        if (free | self.held)[probe.info.live].all():
            # Until something is found, a gain as large as the noise's own scatter could still hide.
            remaining = (
                posterior.variance.sum() + (moves.sum() if self.moved else math.sqrt(2 * noise @ noise))
            ) / 2
        evidence = Evidence(found.samples, None, remaining, moved=self.moved)
        return Move(delta, found.gradient, found.loss, self.uncertainty[active], evidence=evidence)

    def _follow(self, tuning: Tuning, active: np.ndarray, move: np.ndarray) -> None:
        """Along a valley each move repeats the last, as noise never does. Then expect the minima to go on."""
        last, weights = self.velocity[active], self.stiffness[active]
        news = move - self.momentum * last
        cosine = (weights * news) @ last / (math.sqrt((weights @ news**2) * (weights @ last**2)) or 1.0)
        self.momentum = min(max(self.momentum + cosine / tuning.memory, 0.0), 1 - tuning.memory**-2)
        self.velocity[active] = move
        self.position[active] += self.momentum * move

    def efforts(self, tuning: Tuning, live: np.ndarray, seconds: float) -> np.ndarray:
        """Share `seconds` by water-filling, so that uncertainty falls most. New parameters go first."""
        free = live & ~self.held
        if (new := (free if free.any() else live) & (self.effort == 0)).any() or not free.any():
            return (new if new.any() else live) * seconds / np.count_nonzero(new if new.any() else live)
        cost = self.unit_noise[free] / self.stiffness[free]
        root, had = np.sqrt(cost), cost / self.uncertainty[free]
        order = np.argsort(had / root)
        level = ((seconds + np.cumsum(had[order])) / np.cumsum(root[order])).min()
        # A held parameter has no gradient, but its curvature could show that the start is a saddle.
        efforts = live * self.held * tuning.exploration * seconds / np.count_nonzero(live)
        efforts[free] = np.maximum(level * root - had, 0)
        return efforts
