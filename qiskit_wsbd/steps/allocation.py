"""Spend a job's QPU seconds on samples, parameters, measurement bases and shots."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Info, Measurement, Request
from ..problems.batches import stratified_batch
from ..problems.shifts import ParameterShift, Points, Rule, parabola, sinusoid
from ..runners.base import Readings, displaced, pooled
from .base import Probe
from .rules import stencil_for
from .tuning import Tuning

# A black box hides its shots. It is priced as if it took about as many as a stock primitive does.
USUAL_SHOTS = 1000
# From here on, the choice of samples is a far larger noise than the shots.
_MANY_SHOTS = 250


@dataclass
class Sampling:
    """What the jobs of one fit remember.

    Attributes:
        basis_noise: Each basis's summed one-shot variances, from which its share of the shots follows.
        cursor: Where the walk through the samples has got to, or −1 before it starts.
        shifts: For a black box, each parameter's shift.
        noise: The variance of one of its values.
    """

    basis_noise: np.ndarray
    shifts: np.ndarray
    cursor: float = -1.0
    noise: float = 0.0


@dataclass(frozen=True)
class Allocation:
    """Designs jobs at the prices in `info`. Effort is counted in QPU seconds."""

    tuning: Tuning
    info: Info

    def init(self) -> Sampling:
        """The memory before the first job."""
        return Sampling(self.info.basis_norms**2, np.full(self.info.size, self.tuning.near_shift))

    @property
    def first_seconds(self) -> float:
        """The effort of a first job: about what its fixed price is worth."""
        prices = self.info.prices
        return self.tuning.job_size * max(prices.job, prices.circuit, USUAL_SHOTS * prices.shot) or 1.0

    def least_shots(self, growth: float = 1.0) -> int:
        """The fewest shots worth asking of a circuit: they should outweigh its own price."""
        can, prices = self.info.capabilities, self.info.prices
        if can.shots is None:
            return USUAL_SHOTS
        # An unlisted price for each circuit would hit an energy's one-shot circuits hard, so allow for one.
        fee = prices.circuit or self.tuning.circuit_fee * prices.job * (self.info.samples == 1)
        overhead = fee / prices.shot if prices.shot else can.shots
        sample = self.tuning.sample_shots * math.sqrt(growth) if self.info.samples > 1 else 1
        return min(max(round(sample + overhead), can.least_shots), can.shots)

    def row_seconds(self, growth: float = 1.0) -> float:
        """The price of one sample at one point, at the fewest shots."""
        prices = self.info.prices
        return self.info.bases * (prices.circuit + self.least_shots(growth) * prices.shot) or 1 / USUAL_SHOTS

    def least_effort(self) -> float:
        """The fewest seconds worth spending on a parameter. With many bases, a random few of them will do."""
        if self.info.samples > 1:
            return 2 * self.row_seconds() * self.tuning.least_batch / self.info.sharing
        return 2 * self.row_seconds() / math.sqrt(len(self.info.basis_norms)) / self.info.sharing

    def block(self, growth: float) -> int:
        """How many parameters a job should train. Little is frozen while shots are cheap to spread."""
        info, live, sharing = self.info, self.info.live_count, self.info.sharing
        rows = 2.0 if info.affine else 2 * max(1.0, info.occurrences[info.live].sum() / live)
        pairs = growth * self.first_seconds / (rows * self.row_seconds(growth))
        colours = max(round(self.tuning.block * math.cbrt(live / sharing) * math.sqrt(pairs)), 1)
        return min(round(colours * sharing), live)

    def measure(
        self, state: Sampling, probe: Probe, efforts: np.ndarray, phase: float, order: int
    ) -> Measurement:
        """Send one job, with about `efforts` seconds for each active parameter. See also `stencil_for`."""
        if probe.objective.model is None:
            return self._of_black_box(state, probe, efforts, 2 if order == 4 or not probe.index else 1)
        seconds = float(efforts.sum())
        if self.info.cones:  # a parameter gets the seconds of all that share its rows
            efforts = efforts * (len(efforts) / self.info.rows(probe.active))
        if self.info.samples == 1 and self.info.affine and self.info.linear:
            found = probe.objective.measure(self._energy_request(state, probe, efforts, phase, order))
            if found.basis_variance is not None:
                state.basis_noise = state.basis_noise + found.basis_variance
            return found
        return probe.objective.measure(self._data_request(state, probe, seconds, phase, order))

    def _data_request(
        self, state: Sampling, probe: Probe, seconds: float, phase: float, order: int
    ) -> Request:
        """Seconds go first to more samples, then to more shots. All parameters get the same."""
        info, tuning, active = self.info, self.tuning, probe.active
        growth = max(seconds / self.first_seconds, 1.0)
        rows, least = seconds / self.row_seconds(growth), self.least_shots(growth)
        rule: Rule = ParameterShift()
        gates, moved = int(info.occurrences[active].sum()), info.rows(active)
        shifted = 2 * math.ceil(gates * moved / len(active))
        if info.affine and gates > len(active):
            stencil = stencil_for(probe, phase, order)
            rule, shifted = stencil, stencil.offsets.shape[1] * moved
        # A nonlinear loss's slope rests on the unshifted outputs, so those need more than a few shots.
        few_shots = least < _MANY_SHOTS
        wanted = max(tuning.center_share * shifted, 2 * tuning.sample_shots * growth / least)
        repeats = math.ceil(wanted) if few_shots and not info.linear else 1

        def batch_size(shifted: int) -> int:
            return min(
                probe.batch_size or max(tuning.least_batch, round(rows / (shifted + repeats))), info.samples
            )

        # With many shots the choice of samples is the main noise, and one row a parameter buys twice as many.
        one_sided = info.affine and not (info.linear or few_shots) and 2 * batch_size(moved) <= info.samples
        shifted = moved if one_sided else shifted
        count, batch = batch_size(shifted), probe.batch
        if not probe.batch_size:
            cursor = probe.rng.random() if state.cursor < 0 else state.cursor
            batch, state.cursor = stratified_batch(probe.objective.sample_order, count, cursor)
        if one_sided:
            signs = 2.0 * probe.rng.integers(2, size=(count, len(active))) - 1
            rule = sinusoid(probe.objective.frequencies[active], np.array(tuning.near_shift), signs)
        shots = round(least * max(1, rows / (count * (shifted + repeats))))
        return Request(probe.x, active, rule, batch, shots, repeats)

    def _energy_request(
        self, state: Sampling, probe: Probe, efforts: np.ndarray, phase: float, order: int
    ) -> Request:
        """A job has one number of shots, so a row or a basis gets more by being run several times."""
        info, active, least = self.info, probe.active, self.least_shots()
        most, rows = info.capabilities.shots or 1, efforts / self.row_seconds()
        shares = self.basis_shares(state)
        if len(shares) == 1 and info.occurrences[active].max() <= 1 and np.ptp(efforts) == 0 and order == 2:
            return Request(probe.x, active, ParameterShift(), None, round(least * max(1, rows[0] / 2)))
        stencil = stencil_for(probe, phase, order)._replace(light_cones=len(shares) == 1)
        # The sides of a rule, like the bases, get shots in proportion to the noise that they add (Neyman).
        sides = np.abs(stencil.first[0]) / np.abs(stencil.first[0]).sum(axis=0)
        wanted = least * (sides * rows)[:, :, None] * (shares * info.bases if len(shares) > 1 else shares)
        typical = np.median(wanted[sides > 0] if len(shares) == 1 else wanted[0])
        shots = int(np.clip(max(typical, wanted[sides > 0].mean() / 2) / 2, least, most))
        copies = np.maximum(np.round(wanted / shots), 1) * (sides > 0)[:, :, None]
        # A basis worth less than one run is drawn by chance, and weighted to stay unbiased.
        if len(shares) > 1:
            chance = np.minimum(wanted.sum(axis=0) / (shots * (sides > 0).sum(axis=0)[:, None]), 1)
            drawn = probe.rng.random(chance.shape) < chance
            copies, stencil = copies * drawn, stencil._replace(basis_weights=drawn / chance)
        shifted = wanted.sum(axis=(0, 1)) * (info.rows(active) / len(active))
        center = np.maximum(np.round(self.tuning.center_share * shifted / 2 / shots), 1)
        copies = np.vstack([copies.reshape(-1, len(shares)), center]).astype(int)
        return Request(probe.x, active, stencil, None, shots, 1, copies)

    def basis_shares(self, state: Sampling) -> np.ndarray:
        """Each basis's share of a row's shots, or a single share if unequal ones would gain too little."""
        norms = self.info.basis_norms
        if len(norms) * (norms @ norms) < (1 + self.tuning.center_share) * norms.sum() ** 2:
            return np.ones(1)
        return np.sqrt(state.basis_noise) / np.sqrt(state.basis_noise).sum()

    def _of_black_box(self, state: Sampling, probe: Probe, efforts: np.ndarray, least: int) -> Measurement:
        """Repeated points show the noise, and each shift adapts until it stands out of that."""
        active, shifts, trust = probe.active, state.shifts[probe.active], self.tuning.trust
        stencil = parabola(probe.x, active, shifts, probe.bounds)
        each = np.maximum(np.round(efforts / (2 * self.row_seconds())), least).astype(int)
        copies = np.concatenate([each, each, [max(2, round(self.tuning.center_share * each.sum()))]])
        offsets = displaced(np.zeros((1, len(active))), np.arange(len(active)), stencil.offsets, 1)[0]
        raw = probe.measure(Points(np.repeat(offsets, copies, axis=0)), None)
        means = np.add.reduceat(raw.losses, np.cumsum(copies) - copies) / copies
        spread = ((raw.losses - np.repeat(means, copies)) ** 2).sum() / (copies - 1).sum()
        state.noise += (spread - state.noise) / (self.tuning.memory if state.noise else 1)
        noise = state.noise or float(np.nan_to_num(raw.loss_variance[0]))
        readings = pooled(Readings(means[:, None], noise / copies[:, None]), 1, 1)
        found = Measurement.of_one_value(stencil.apply(readings))
        # A primitive with an integer seed repeats its noise, which then cannot be seen.
        if wanted := self.tuning.sigmas * self.tuning.trust * math.sqrt(state.noise / each.mean()):
            change = np.hypot(found.gradient * shifts, found.curvature * shifts**2 / 2)
            factor = np.clip(wanted / np.maximum(change, wanted / trust), 1 / trust, trust) ** (
                1 / self.tuning.memory
            )
            state.shifts[active] = np.minimum(shifts * factor, self.tuning.wide_shift)
        return found
