"""The one training loop.

Each step, the schedule says which parameters are active, and the step asks the objective about those alone
and moves them. The loop holds the move to the bounds, averages the iterates, leaves a stationary start, and
decides when a stage or the fit has ended. `WSBD`, `WSBD.paper` and `Layerwise` differ only in their `Plan`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..cost import UNITS
from ..problems.batches import draw_batch
from ..problems.bounds import Bounds
from ..schedules.freezing import Freezing, FreezingState
from ..steps.base import Move, Probe, Step
from ..steps.default import default_step
from ..steps.tuning import Tuning
from .escape import JITTER, Escape
from .history import History, LiveRecord
from .stages import Stages
from .stopping import StopRule, StopState


@dataclass(frozen=True)
class Plan:
    """The parts that an optimizer chooses for one fit.

    Attributes:
        stages: What is trained when.
        schedule: Picks the active parameters within a stage.
        x0: The point to start from.
        warm: Whether that is the result of earlier training.
        explore: Whether it is the optimizer's own choice.
        tuning: The constants of the default step and the stop rule.
        notes: For the result.
    """

    stages: Stages
    schedule: Freezing
    x0: np.ndarray
    warm: bool = False
    explore: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    notes: tuple[str, ...] = ()


@dataclass
class Search:
    """The best minimum so far, while the step looks for a better one.

    Attributes:
        best_loss: Its loss, if that is known exactly.
        runs: How many runs have converged.
        failures: How many of them in a row found nothing better.
        plateaus: How many have stalled before learning anything.
        hopping: Whether the step is away from `best`.
        ended: Whether the search is over, and the step refines `best`.
    """

    best: np.ndarray
    best_loss: float = math.inf
    runs: int = 0
    failures: int = 0
    plateaus: int = 0
    hopping: bool = False
    ended: bool = False


@dataclass
class FitState:
    """All that a checkpoint has to save of the loop.

    Attributes:
        x: The iterate.
        solution: Its average, or the step's own choice.
        schedules: The schedule's state for each partition, and last for phase I.
        explore: Whether the step began at a point of the optimizer's own choice.
        refining: Whether it has taken its start to be near a minimum.
        position: The place in the `Stages`.
        stage: The number of stages so far.
        stage_steps: The steps of this stage so far.
        index: The steps since the step last started afresh.
        block: How many parameters the step asked for, or 0.
        converged: Why training should stop, if it should.
    """

    x: np.ndarray
    solution: np.ndarray
    schedules: list[FreezingState]
    stop: StopState
    escape: Escape
    search: Search
    warm: bool
    explore: bool
    refining: bool = False
    step: Any = None
    position: int = 0
    stage: int = 0
    stage_steps: int = 0
    index: int = 0
    block: int = 0
    converged: str = ""


class Fit:
    """The state of one fit, and the rule that advances it by a step. `step` is the user's own, if any."""

    def __init__(
        self,
        plan: Plan,
        step: Step | None,
        rng: np.random.Generator,
        batch_size: int | None,
        bounds: Bounds | None,
        tol: float | None,
        automatic: bool,
    ) -> None:
        self.plan, self.objective, self.rng = plan, plan.stages.whole, rng
        self.own_step, self.batch_size, self.bounds, self._tol = step, batch_size, bounds, tol
        # A budget in quantum work says that more work is worthwhile. One in wall time does not.
        self.budgeted = step is None and not self.objective.meter.limits.keys().isdisjoint(UNITS)
        self._metered = step is None and not self.objective.meter.limits.keys().isdisjoint(
            ("qpu_seconds", "shots")
        )
        self.automatic = automatic
        self.history = History(self.objective.size)
        x, live = self.projected(plan.x0), self.objective.info.live
        schedules = [plan.schedule.init(part) for part in (*plan.stages.partitions, live)]
        self.state = FitState(
            x, x, schedules, StopRule.init(x), Escape(x, live, live, x), Search(x), plan.warm, plan.explore
        )
        self.enter(plan.stages.first)

    @property
    def solution(self) -> np.ndarray:
        """What the fit would return now."""
        state = self.state
        if state.search.hopping and not state.stop.lowest < state.search.best_loss < math.inf:
            return self.reported(state.search.best)
        return self.reported(state.solution if state.escape.kept_loss == -math.inf else state.escape.kept)

    def room(self) -> float | None:
        """See `Probe.room`."""
        meter, prices = self.objective.meter, self.objective.info.prices
        if not self._metered:
            return math.inf if self.automatic and not self.budgeted else None
        left = meter.spent + meter.reserve
        shots = (meter.limits.get("shots", math.inf) - left.shots) * prices.shot + prices.job
        return min(
            meter.limits.get("qpu_seconds", math.inf) - left.qpu_seconds, shots if prices.shot else math.inf
        )

    def enter(self, position: int) -> None:
        """Start the step afresh on the first stage from `position` on that has anything to train."""
        state = self.state
        while not (stage := self.plan.stages.at(position)).trained.any():
            position += 1
        self._stage, state.position, state.stage_steps = stage, position, 0
        state.schedules[stage.turn] = self.plan.schedule.init(stage.trained)
        self.restart(state.solution)
        # The user's own step keeps its exact path, unless it is Layerwise that put it at zero. Under shots,
        # two counts often tie by chance.
        if (self.own_step is None or stage.phase) and stage.info.capabilities.shots is None:
            state.escape.watch(stage.trained)

    def advance(self) -> float:
        """Take one step and return the loss that it measured. If it raises, `solution` still stands."""
        state, schedule, rng = self.state, self.plan.schedule, self.rng
        objective, info, _, phase, turn = self._stage
        chosen = state.schedules[turn]
        active = schedule.choose(chosen, rng, state.block, info.cones.colours if info.cones else None)
        batch = draw_batch(info.samples, self.batch_size, rng)
        view = self.batch_size, self.bounds, state.warm, info, state.solution, state.explore, self.room()
        probe = Probe(objective, state.x, active, state.index, rng, batch, *view)
        move = self._step.move(state.step, probe)
        self._check(move, active)

        x = state.x.copy()
        x[active] += move.delta
        state.x = x = self.projected(x)
        if move.solution is not None:
            state.solution = np.array(move.solution)
        else:
            state.solution = (
                x if move.averaging == 1 else state.solution + move.averaging * (x - state.solution)
            )
        state.index, state.block = state.index + 1, 0 if move.block is None else max(move.block, 1)
        schedule.observe(chosen, active, move)
        importance = None
        if self.history.wants_importance:
            importance = sum(map(schedule.importance, [chosen] if phase < 2 else state.schedules[:-1]))
        self.history.append(move.loss, active, objective.meter.spent, phase, state.stage, importance)
        state.converged = move.converged
        if self.own_step is None or phase:
            self._supervise(probe, move)
        return move.loss

    def restart(self, point: np.ndarray, jitter: np.ndarray | None = None) -> None:
        """Start the step afresh at `point`, moved at random by `jitter` radians of each sinusoid."""
        state, stage, plan = self.state, self._stage, self.plan
        if jitter is not None:
            point = point + jitter * self.rng.standard_normal(len(point)) / self.objective.frequencies
        state.x = state.solution = self.projected(point)
        state.index, state.block, state.converged = 0, 0, ""
        self._step: Step
        if self.own_step is None:
            self._step = step = default_step(stage.objective, plan.tuning, plan.schedule.follows_priority)
            state.block = step.first_block(stage.info)
        else:
            self._step = self.own_step
        state.step, state.stop = self._step.init(stage.info), StopRule.init(state.solution)

    def reported(self, x: np.ndarray) -> np.ndarray:
        """A copy of `x` as users see it: within their bounds."""
        return x.copy() if self.bounds is None else self.bounds.report(x)

    def record(self) -> LiveRecord:
        """The last step, for a callback."""
        return LiveRecord(**vars(self.history[-1]), x=self.reported(self.state.x), solution=self.solution)

    def _supervise(self, probe: Probe, move: Move) -> None:
        """Leave a stationary start, apply the stop rule, and go on to the next stage when it is due."""
        state, stage, escape, stages = self.state, self._stage, self.state.escape, self.plan.stages
        if self.own_step is None or stage.phase == 2:
            state.converged = (
                self._stop_rule().observe(state.stop, probe, move, state.solution) or move.converged
            )
        state.refining = bool(move.evidence and move.evidence.refining)
        if min(move.loss, state.stop.lowest) < escape.kept_loss:
            escape.kept_loss = -math.inf
        if (
            escape.watching
            and (move.evidence is None or move.evidence.differentiated)
            and (stuck := escape.stuck(probe, move, stage.trained, stage.phase == 1)) is not None
        ):
            self.restart(state.solution, JITTER * stuck)
            return
        state.stage_steps += 1
        if state.stage_steps < stages.steps and not (state.converged and stage.phase == 1):
            return
        state.stage += 1
        if stage.phase == 2:
            state.position, state.stage_steps, escape.watching = state.position + 1, 0, False
            self._stage = stages.at(state.position)
            return
        # Noise hides a vanishing gradient, but a whole stage that leaves every parameter at zero shows it.
        if escape.unmoved(probe, state.solution).all():
            self.restart(state.solution, JITTER * stage.trained)
        self.enter(state.position + 1)

    def _stop_rule(self) -> StopRule:
        tuning, stages, state, phase = self.plan.tuning, self.plan.stages, self.state, self._stage.phase
        # A budget makes a run more patient, and one that no other run can follow far more so.
        last = state.search.ended or state.refining or phase
        patience = tuning.budget_patience ** (4 if last else 1) if self.budgeted else 1.0
        return StopRule(
            tuning, self._tol, patience, int(stages.steps) * len(stages.partitions) if phase == 2 else 0
        )

    def projected(self, x: np.ndarray) -> np.ndarray:
        """`x`, held to the bounds."""
        return x if self.bounds is None else self.bounds.project(x)

    def _check(self, move: Move, active: np.ndarray) -> None:
        if np.shape(move.delta) != active.shape or np.shape(move.gradient) != active.shape:
            raise ValueError(
                f"{type(self._step).__name__}.move gave a delta of shape {np.shape(move.delta)} and a "
                f"gradient of shape {np.shape(move.gradient)}. Give one entry for each of the {len(active)} "
                "active parameters."
            )
        if not math.isfinite(move.loss + np.dot(move.delta, move.gradient)):
            raise ValueError(
                f"The loss ({move.loss}) or its gradient is not finite at step {len(self.history) + 1}. "
                "Check the loss near the last parameters, give `bounds`, or lower the learning rate."
            )
