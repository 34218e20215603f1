"""The default step when values are exact.

Far from a minimum, small blocks and batches gain most for each circuit. Near one, parameters are coupled, and
only a step on all of them converges fast. So an *opening* runs for a few sweeps and then asks for every
parameter, for L-BFGS. A good start skips the opening. If the user's `freeze_fraction` or `batch_size` rules
L-BFGS out, the opening goes on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..problems.base import Info
from .base import Evidence, Move, Probe
from .blocks import BlockDescent
from .gauss_newton import GaussNewton
from .lbfgs import Lbfgs
from .start import held_by_symmetry
from .tuning import Tuning


@dataclass
class ExactState:
    """The opening, the finish, and the parameters that a symmetry holds at a good start."""

    opening: BlockDescent | GaussNewton
    finish: Lbfgs
    held: np.ndarray
    finishing: bool = False


@dataclass(frozen=True)
class ExactStep:
    """An opening, then L-BFGS. If the draw is `weighted`, that freezes what a symmetry holds still."""

    tuning: Tuning
    weighted: bool = True

    def init(self, objective: Info) -> ExactState:
        size = objective.size
        opening = BlockDescent() if objective.samples == 1 else GaussNewton(*np.zeros((3, size)))  # type: ignore[arg-type]
        finish = Lbfgs(np.empty((0, size)), np.empty((0, size)), *np.zeros((4, size)))  # type: ignore[arg-type]
        return ExactState(opening, finish, np.zeros(size, bool))

    def first_block(self, info: Info) -> int:
        return (BlockDescent if info.samples == 1 else GaussNewton).block(self.tuning, info)

    def move(self, state: ExactState, probe: Probe) -> Move:
        opening, wanted = state.opening, probe.info.live & ~state.held
        if state.finishing:
            move = state.finish.move(self.tuning, probe, opening.good)
        elif len(probe.active) == np.count_nonzero(wanted) and opening.done(self.tuning, probe):
            # The opening's iterate is not its best point, so the finish starts with a jump.
            move = state.finish.move(self.tuning, replace(probe, x=probe.solution), opening.good)
            move.delta, state.finishing = move.delta + (probe.solution - probe.x)[probe.active], True
        else:
            move = opening.move(self.tuning, probe)
            if opening.good and self.weighted and not probe.index and not probe.info.cones:
                held = held_by_symmetry(probe.objective, probe.x)
                state.held = held if (wanted & ~held).any() else state.held
                wanted = wanted & ~state.held
        move.block = opening.block(self.tuning, probe.info)
        if opening.done(self.tuning, probe):
            move.block, move.priority = int(np.count_nonzero(wanted)), 1.0 * wanted
        move.evidence = (move.evidence or Evidence(0))._replace(refining=opening.good)
        return move
