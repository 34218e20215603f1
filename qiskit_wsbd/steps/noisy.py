"""The default step when values carry sampling noise. It refines a good start, and anneals any other."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Info, Measurement
from .allocation import USUAL_SHOTS, Allocation, Sampling
from .annealing import Annealing
from .base import Evidence, Move, Probe
from .refining import Refining
from .start import aligned, beats_a_constant, held_by_symmetry
from .tuning import Tuning

UNSURE, GOOD, FAR = range(3)
# The most that a job ever grows.
_MOST_GROWTH = 100.0


@dataclass
class NoisyState:
    """Both updates' memory, the seconds planned for each parameter, and the verdict on the start."""

    sampling: Sampling
    annealing: Annealing
    refining: Refining
    efforts: np.ndarray
    verdict: int = UNSURE
    lead_over_a_constant: float = 0.0


@dataclass(frozen=True)
class NoisyStep:
    """Picks its own blocks, batches and shots. Unless `weighted`, all active parameters get the same."""

    tuning: Tuning
    weighted: bool = True

    def init(self, objective: Info) -> NoisyState:
        size, sampling = objective.size, Allocation(self.tuning, objective).init()
        annealing = Annealing(*np.zeros((4, size)))  # type: ignore[arg-type]
        return NoisyState(sampling, annealing, Refining.empty(size), np.zeros(size))

    def first_block(self, info: Info) -> int:
        return Allocation(self.tuning, info).block(1.0)

    def move(self, state: NoisyState, probe: Probe) -> Move:
        tuning, active, pooled = self.tuning, probe.active, state.refining
        jobs = Allocation(tuning, probe.info)
        # A batch that is too small to show its own spread gives no evidence to pool.
        if probe.explore or (probe.batch is not None and len(probe.batch) < tuning.least_batch):
            state.verdict = FAR
        elif not probe.index:
            pooled.start, pooled.held = probe.x, held_by_symmetry(probe.objective, probe.x) & self.weighted
        if state.verdict == GOOD:
            efforts, order = self._efforts(state, probe, jobs), 4
            # The bias of a fourth-order rule should fall as the noise does.
            phase = tuning.near_shift * min(jobs.first_seconds / pooled.effort.sum(), 1) ** (1 / 10)
        else:
            each = self._growth(probe.index) * jobs.first_seconds / len(active)
            if probe.info.cones and state.verdict == FAR:
                each *= tuning.shared_job
            efforts, order = np.full(len(active), each), 2
            phase = tuning.wide_shift * (1 + state.annealing.sweeps / tuning.memory) ** (-1 / 6)
        found = jobs.measure(state.sampling, probe, efforts, phase, order)
        if state.verdict != FAR:
            pooled.observe(probe, found, efforts)
            state.verdict = self._verdict(state, probe, found)

        if state.verdict == FAR:
            move = state.annealing.move(tuning, probe, found)
            move.block, move.evidence = jobs.block(self._growth(probe.index + 1)), Evidence(found.samples)
        elif state.verdict == GOOD:
            move = pooled.move(tuning, probe, found)
            self._plan(state, probe, jobs, move)
        else:
            move = Move(np.zeros(len(active)), found.gradient, found.loss, block=jobs.block(1.0))
        # A pair of rows at the user's shots would give a gradient about as noisy as one evaluation.
        noise = (found.gradient_error / probe.objective.frequencies[active] ** 2) @ efforts / len(active)
        noise *= probe.info.sharing * probe.info.live_count / probe.info.crowd
        seconds = jobs.row_seconds() * (probe.info.capabilities.shots or USUAL_SHOTS) / jobs.least_shots()
        evidence = move.evidence or Evidence(0)
        move.evidence = evidence._replace(
            resolution=math.sqrt(noise / seconds), refining=state.verdict == GOOD
        )
        return move

    def _growth(self, step: int) -> float:
        return min(1 + step / self.tuning.job_growth, _MOST_GROWTH)

    def _verdict(self, state: NoisyState, probe: Probe, found: Measurement) -> int:
        """The fit stays at its start until a standard error decides, or a few jobs fail to."""
        tuning, pooled = self.tuning, state.refining
        seen = pooled.effort > 0
        curvature, noise = pooled.curvature[seen], pooled.unit_noise[seen] / pooled.effort[seen]
        # The slope that the start had: a fit that has to travel far did not start near a minimum.
        slope = (pooled.gradient - pooled.stiffness / pooled.damping * pooled.position)[seen]
        # Within light cones, a curvature takes part of the unshifted point's noise, and few share it.
        near = probe.info.crowd / probe.info.live_count
        common = pooled.center_noise * probe.info.linear * near
        score = aligned(tuning, curvature, slope, noise, common * near)
        if (curvature / np.sqrt(noise + common))[pooled.held[seen]].min(initial=0) < -2 * tuning.sigmas:
            return FAR  # a saddle
        if state.verdict == GOOD:
            # Single rotations overlap, so a long way leads through valleys. Excitations seldom do.
            astray = pooled.travelled > tuning.near_shift / 2 and probe.info.occurrences.max() <= 1
            return FAR if astray or score < -tuning.sigmas else GOOD
        if found.factor is not None and probe.info.samples > 1:  # Gauss-Newton curvature is never negative
            state.lead_over_a_constant += beats_a_constant(probe, found)
            score = state.lead_over_a_constant / math.sqrt(probe.index + 1) - tuning.sigmas
        elif score <= 1 and found.loss > probe.objective.constant_loss - probe.info.scale:
            return FAR  # it is hardly below a random state
        return GOOD if score > 1 else FAR if score < -1 or probe.index >= tuning.memory else UNSURE

    def _plan(self, state: NoisyState, probe: Probe, jobs: Allocation, move: Move) -> None:
        """Decide the next job's seconds. A parameter worth less than its fewest rows is drawn by chance."""
        tuning, pooled, live = self.tuning, state.refining, probe.info.live
        # Where rows are costly, a small job could only draw a few of the bases, by chance.
        least = max(jobs.first_seconds, jobs.row_seconds() * math.sqrt(len(probe.info.basis_norms)))
        seconds = tuning.refining_size * least * self._growth(probe.index)
        # Under a limit on steps alone, jobs that grow geometrically would run away. With a fixed batch,
        # they would buy only shots.
        if probe.room is not None and probe.batch is None:
            # Until something is found no job changes the next, so they may as well be few.
            share = tuning.refining_growth * (1 - pooled.momentum) if pooled.moved else 1 / 2
            grown = min(share * pooled.effort.sum(), _MOST_GROWTH * jobs.first_seconds)
            seconds = max(seconds, grown)
        state.efforts = (
            pooled.efforts(tuning, live, seconds) if self.weighted else live * seconds / live.sum()
        )
        chance = np.minimum(state.efforts / jobs.least_effort(), 1)
        if probe.info.cones:  # a colour holds parameters of every worth
            chance = live * min(seconds / (probe.info.live_count * jobs.least_effort()), 1)
        elif probe.info.samples > 1:  # all active parameters get the same, so those worth far less are frozen
            chance = np.minimum(chance, state.efforts / state.efforts[state.efforts > 0].mean())
        move.block, move.priority = round(chance.sum()), chance / (1 + 1e-6 - chance)

    def _efforts(self, state: NoisyState, probe: Probe, jobs: Allocation) -> np.ndarray:
        """The planned seconds of the drawn parameters. The last job shrinks to what the budget leaves."""
        info, least = probe.info, jobs.least_effort()
        efforts = state.efforts[probe.active]
        if not self.weighted or info.samples > 1 or not info.affine or info.cones:
            efforts = np.full(len(efforts), state.efforts.sum() / len(efforts))
        efforts = np.maximum(efforts, least)
        room = ((probe.room or math.inf) - info.prices.job) / (1 + 2 * self.tuning.center_share)
        return (
            np.maximum(efforts * room / efforts.sum(), least)
            if jobs.first_seconds < room < efforts.sum()
            else efforts
        )
