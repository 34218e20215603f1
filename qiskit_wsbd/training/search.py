"""What follows convergence: a check of it, and with budget left, basin hopping (Wales and Doye, 1997)."""

from __future__ import annotations

import math

import numpy as np

from ..cost import UNITS
from ..problems.base import Request
from ..steps.start import held_by_symmetry
from .escape import JITTER
from .evaluation import evaluation, rises
from .loop import Fit

# A loss within this share of a constant model's lies on a plateau.
_PLATEAU = 0.05
# A model may be unable to learn at all, so without a budget, a plateau is reheated only this often.
_REHEATS = 2


def ends(fit: Fit) -> bool:
    """Whether a fit that has converged ends there. If not, its step has been set to go on."""
    state, search, tuning = fit.state, fit.state.search, fit.plan.tuning
    lower = fit.objective.doubt(state.solution)
    if lower is None:
        lower = _off_a_saddle(fit)
    if lower is not None:
        fit.restart(lower)
        return False
    if search.plateaus < (tuning.hops if fit.budgeted else _REHEATS) and _on_a_plateau(fit):
        search.plateaus, state.explore = search.plateaus + 1, True
        fit.restart(state.solution)  # which reheats it
        return False
    # A good start was chosen for its minimum, so no other is looked for.
    if not fit.budgeted or search.ended or fit.plan.stages.growth or (state.refining and not search.runs):
        return True
    latest_is_best = _keep_the_best(fit)
    search.hopping = search.failures < tuning.hops and _affordable(fit)
    search.ended, state.explore = not search.hopping, search.hopping
    if search.hopping:
        fit.restart(search.best, math.pi / 2 * fit.objective.info.live)
    elif not fit.objective.noisy:
        state.solution = search.best
        return True
    elif latest_is_best:
        state.converged, state.stop.strikes = "", 0
    else:
        fit.restart(search.best)
    return False


def _off_a_saddle(fit: Fit) -> np.ndarray | None:
    """A lower point that breaks a symmetry, which exact gradients alone would keep for ever."""
    objective, x = fit.objective, fit.state.solution
    if fit.own_step or objective.noisy:
        return None
    held = held_by_symmetry(objective, x) & objective.info.live
    if not held.any():
        return None
    moves = JITTER * (np.arange(len(x)) == np.flatnonzero(held)[:, None]) / objective.frequencies
    points = np.array([x, *(fit.projected(x + move) for move in moves)])
    losses = objective.measure(Request.at(points)).losses
    least = fit.plan.tuning.exact_tolerance * objective.info.scale
    return points[losses.argmin()] if losses.min() < losses[0] - least else None


def _on_a_plateau(fit: Fit) -> bool:
    """Whether annealing has stalled near the loss of a model that has learnt nothing."""
    state, objective = fit.state, fit.objective
    if fit.own_step or fit.plan.stages.growth or state.refining or not objective.noisy:
        return False
    constant = objective.constant_loss
    return math.inf > state.stop.level > constant - _PLATEAU * (objective.info.scale or abs(constant))


def _keep_the_best(fit: Fit) -> bool:
    """Compare the run that has just converged with the best before it, and say whether it is better."""
    state, search, escape = fit.state, fit.state.search, fit.state.escape
    point, loss = state.solution, state.stop.lowest
    if escape.kept_loss > -math.inf:
        point, loss, escape.kept_loss = escape.kept, escape.kept_loss, -math.inf
    rise = loss - search.best_loss
    error = math.sqrt(fit.plan.tuning.exact_tolerance) * fit.objective.info.scale
    if not search.runs:
        rise = -math.inf
    elif not math.isfinite(rise):
        (rise, _), (error, _) = rises(fit.objective.measure(evaluation(fit, [point, search.best], fit.rng)))
    if rise < 0:
        search.best, search.best_loss = point, loss
    search.runs, search.failures = search.runs + 1, 0 if rise < -error else search.failures + 1
    return rise < 0


def _affordable(fit: Fit) -> bool:
    """Whether the budget has room for another run as long as the mean one, and as much again to refine."""
    meter = fit.objective.meter
    used = max(getattr(meter.spent, unit) / limit for unit, limit in meter.limits.items() if unit in UNITS)
    return used > 0 and used * (1 + 2 / fit.state.search.runs) <= 1
