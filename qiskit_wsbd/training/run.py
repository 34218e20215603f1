"""Drive a fit to its end: limits, callbacks, checkpoints and the final evaluation."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..cost import BudgetExhausted, Cost
from ..problems.black_box import BlackBoxObjective
from .checkpoint import Checkpoint, Unrecorded
from .evaluation import evaluation, rises
from .history import LiveRecord
from .host import Host
from .loop import Fit
from .progress import FitProgress
from .result import Result
from .search import ends

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Run:
    """A fit with its limits and its host.

    Attributes:
        name: The optimizer's name.
        fit: What is advanced.
        host: Who asked.
        maxiter: The most steps, if limited.
        callback: The user's function of each record.
        checkpoint: Where progress is saved.
        notes: For the result.
    """

    name: str
    fit: Fit
    host: Host
    maxiter: int | None
    callback: Callable[[LiveRecord], Any] | None
    checkpoint: Checkpoint | None = None
    notes: tuple[str, ...] = ()
    stop_reason: str = "running"
    message: str = "still running"
    x: np.ndarray | None = None
    fun: float | None = None
    fun_std: float = math.nan
    fun_samples: int = 0

    def complete(self, progress: bool | None) -> None:
        """Take steps until the fit converges or meets a limit, then measure the loss at the solution."""
        fit, meter = self.fit, self.fit.objective.meter
        logger.info(
            "%s trains %s through: %s", self.name, self.host.name, fit.objective.info.capabilities.route
        )
        afterwards = self.host.afterwards
        meter.reserve = self._reserve() + afterwards
        bar = FitProgress(progress, self.name, self.maxiter, len(fit.history))
        try:
            try:
                self.stop_reason, self.message = self._steps(bar)
                meter.reserve = afterwards
                self._evaluate()
            except Unrecorded as error:  # the steps that were paid for still give a model
                if not fit.history:
                    raise
                if self.stop_reason == "running":
                    self.stop_reason, self.message = "error", str(error)
                self.fun = fit.history[-1].loss
                self.notes += (f"No more jobs were sent, since {error}. `fun` is the last step's loss.",)
            self._close()
            meter.settle()
        except BaseException as error:
            self.stop_reason = "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
            self.message = f"it was cut short by {type(error).__name__}"
            if fit.history or meter.spent.circuits:
                error.add_note(
                    f"The parameters and history after {len(fit.history):,} steps are in "
                    "`optimizer.last_result`."
                )
                if self.checkpoint:
                    error.add_note("Run the same script again to resume from the checkpoint.")
            raise
        finally:
            bar.close(fit.history)
            if self.checkpoint:
                self.checkpoint.close()
        logger.info(
            "%s stopped after %d steps: %s. Cost: %s", self.name, len(fit.history), self.message, meter.spent
        )

    def result(self) -> Result:
        """The outcome so far."""
        fit = self.fit
        return Result(
            x=fit.solution if self.x is None else self.x,
            fun_std=self.fun_std,
            fun=self.fun,
            fun_samples=self.fun_samples,
            nfev=fit.objective.guess.evaluations if isinstance(fit.objective, BlackBoxObjective) else None,
            cost=fit.objective.meter.spent,
            history=fit.history,
            route=fit.objective.info.capabilities.route,
            stop_reason=self.stop_reason,
            message=self.message,
            dead=tuple(np.flatnonzero(~fit.objective.info.live).tolist()),
            notes=self.host.notes
            + fit.objective.notes
            + self.notes
            + fit.objective.meter.notes
            + (self.checkpoint.notes if self.checkpoint else ()),
        )

    def _steps(self, bar: FitProgress) -> tuple[str, str]:
        fit, meter = self.fit, self.fit.objective.meter
        seconds, series = meter.limits.get("seconds", math.inf), self.host.series
        while True:
            try:
                if fit.state.converged and fit.automatic and ends(fit):
                    return "converged", fit.state.converged
            except BudgetExhausted as over:
                return "budget", _would_pass(over, meter.limits)
            if self.maxiter is not None and len(fit.history) >= self.maxiter:
                return "maxiter", f"it reached its limit of {self.maxiter:,} steps"
            if fit.history and meter.seconds >= seconds:
                return "budget", f"it reached the budget of seconds={seconds:g}"
            if fit.history and series and (unit := series.used_up(meter)):
                return "budget", f"it used its share of the budget of {unit}={meter.limits[unit]:g}"
            before = fit.state.x
            try:
                loss = fit.advance()
            except BudgetExhausted as over:
                if not (fit.history or (series and series.optional)):
                    raise too_small(over, meter.limits) from None
                return "budget", _would_pass(over, meter.limits)
            bar.show(fit.history)
            if self.host.notify:
                self.host.notify(len(fit.history), fit.reported(before), loss)
            # Only True stops: a callback's last expression may be any truthy thing, such as a plot.
            if self.callback and isinstance(stop := self.callback(fit.record()), bool | np.bool_) and stop:
                return "callback", "the callback asked to stop"
            # After the callbacks: a fit resumed from before them asks them again, and so stops where it did.
            if self.checkpoint:
                self.checkpoint.after_step()

    def _close(self) -> None:
        """Charge for the jobs that the host goes on to send by itself."""
        host, meter = self.host, self.fit.objective.meter
        meter.reserve, unpaid = Cost(), host.afterwards
        if self.checkpoint and host.prepay:
            with suppress(BudgetExhausted):
                host.prepay(meter, self.result().x)
                unpaid = Cost()
        meter.count(unpaid)
        if host.series and self.fun is not None:
            self.notes += host.series.go_on(meter, self.fun)

    @property
    def _guarded(self) -> bool:
        """Whether the end has to be compared with the start, since the step could have made it worse."""
        objective = self.fit.objective
        return self.fit.own_step is None and (objective.info.samples > 1 or objective.noisy)

    def _reserve(self) -> Cost:
        """The most that the final evaluation can cost."""
        fit = self.fit
        points = [fit.state.x] * (1 + self._guarded)
        return fit.objective.price(evaluation(fit, points, np.random.default_rng(0)))

    def _evaluate(self) -> None:
        """Measure the solution, and go back to the start if that is measured to be better."""
        fit, objective = self.fit, self.fit.objective
        start, self.x = fit.reported(fit.state.escape.start), self.result().x
        compared = self._guarded and math.isinf(fit.state.stop.lowest) and not np.array_equal(start, self.x)
        try:
            points = [self.x, start][: 1 + compared]
            found = objective.measure(evaluation(fit, points, fit.rng))
            if found.samples < found.population:
                found = objective.for_free(np.array(points)) or found
            rise, error = rises(found)
            # Refining moves only on evidence, which one job has to outweigh. Other steps have none.
            trusted = fit.state.refining and not fit.state.search.runs
            worse = compared and rise[0] > trusted * fit.plan.tuning.sigmas * error[0]
            self.x, place = (start, 1) if worse else (self.x, 0)
            self.fun, self.fun_samples = float(found.losses[place]), found.samples
            self.fun_std = math.sqrt(found.loss_error[place])
        except BudgetExhausted as over:  # jobs were billed above the model, or retried
            if not fit.history:
                raise too_small(over, fit.objective.meter.limits) from None
            self.fun = fit.history[-1].loss
            self.notes += (
                "The budget left nothing for a final evaluation, so `fun` is the last step's loss.",
            )
        if fit.history and fit.own_step is None and np.array_equal(start, self.x):
            self.notes += ("No point was measured to be better than the start, so the start is returned.",)


def _would_pass(over: BudgetExhausted, limits: dict[str, float]) -> str:
    return f"another step would pass the budget of {over.unit}={limits[over.unit]:g}"


def too_small(over: BudgetExhausted, limits: dict[str, float]) -> ValueError:
    """The error for a budget that does not cover a single step."""
    return ValueError(
        f"budget {over.unit}={limits[over.unit]:g} is too small: the first step and the final evaluation "
        f"need at least {over.needed:,.10g}. Raise it, or lower `batch_size` or `shots`."
    )
