"""The jobs that an estimator adds to a fit. They pass its meter, so they are within its budget and cost."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..cost import BudgetExhausted, Cost
from ..problems.base import Request
from ..problems.batches import EVALUATION_SAMPLES, stratified_batch
from ..problems.objective import CircuitObjective
from ..problems.problem import CircuitProblem
from ..problems.shifts import Points
from ..training.history import LiveRecord
from ..training.progress import FitProgress
from ..training.run import Run, too_small

# An added job's share of a budget, and its most samples and shots. Noisy outputs bias a fitted scale low.
_SHARE, _SAMPLES, _SHOTS = 0.05, 1024, 512
# Validations in a row without a new best, as in scikit-learn's `n_iter_no_change`.
_PATIENCE = 10
# Between two validations lie an epoch, of at most this many samples, and this many times their shots.
_EPOCH, _SPACING = 256, 5


class Survey:
    """A job over the samples of `objective`, or as many as its share of the budget affords."""

    def __init__(self, objective: CircuitObjective) -> None:
        self.objective, can, limits = objective, objective.info.capabilities, objective.meter.limits
        shots = can.shots and min(max(_SHOTS, can.least_shots), can.shots)
        one = Request.at(np.zeros((1, objective.size)), np.arange(1), shots)
        each = vars(objective.price(replace(one, batch=np.arange(2))) - objective.price(one))
        afforded = (_SHARE * limits[unit] / each[unit] for unit in limits if each.get(unit))
        count = max(int(min([_SAMPLES, *afforded])), EVALUATION_SAMPLES)
        batch, _ = stratified_batch(objective.sample_order, count, 0.0)
        self.batch = np.arange(objective.info.samples) if batch is None else batch
        self._request = replace(one, batch=self.batch)
        self.price = objective.price(self._request)

    def loss(self, x: np.ndarray) -> float:
        """The batch's mean loss at `x`."""
        return self.objective.measure(replace(self._request, rule=Points(x[None]))).loss

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Its outputs at `x`, as (samples, outputs)."""
        objective = self.objective
        objective.meter.admit(self.price, objective.info.capabilities)
        return objective.compiled.outputs(
            x[None], objective.problem.samples[self.batch], self._request.shots
        ).mean[0]


@dataclass(kw_only=True)
class EstimatorRun(Run):
    """A fit that may stop early, and ends by measuring the outputs that the head is fitted to.

    Attributes:
        held_out: The samples for early stopping. `x` then holds the best weights so far.
        outputs: Those of the `training` survey at `x`, once they are measured.
    """

    held_out: CircuitProblem | None = None
    outputs: np.ndarray | None = None

    def __post_init__(self) -> None:
        objective = self.fit.objective
        assert isinstance(objective, CircuitObjective)
        self.training, self.validation, self._validated = Survey(objective), None, Cost()
        self.validation_losses: list[float] = []
        if self.held_out:
            self.validation = Survey(CircuitObjective(self.held_out, objective.compiled, objective.links))
            self._users_callback, self.callback = self.callback, self._after_step

    def _reserve(self) -> Cost:
        return sum(
            (survey.price for survey in (self.training, self.validation) if survey), super()._reserve()
        )

    def _steps(self, bar: FitProgress) -> tuple[str, str]:
        try:
            reason = super()._steps(bar)
        except BudgetExhausted as over:
            return "budget", f"another validation would pass the budget in {over.unit}"
        return ("converged", "the validation loss has stopped falling") if self._stalled else reason

    def _evaluate(self) -> None:
        try:
            if self.validation and self._validated != self.fit.objective.meter.spent:
                self._validate(self.validation)
            super()._evaluate()
            self.outputs = self.training.outputs(self.result().x)
        except BudgetExhausted as over:  # jobs were billed above the model, or retried
            if not self.fit.history:
                raise too_small(over, self.fit.objective.meter.limits) from None
            self.notes += ("The budget left nothing to fit the scale and offset with.",)

    def _after_step(self, record: LiveRecord) -> object:
        info, since = self.fit.objective.info, record.cost - self._validated
        epoch = min(info.samples, _EPOCH) * info.live_count
        if (
            self.validation
            and since.circuits >= epoch
            and since.shots >= _SPACING * self.validation.price.shots
        ):
            self._validate(self.validation)
        asked = self._users_callback and self._users_callback(record)
        return self._stalled or asked

    def _validate(self, survey: Survey) -> None:
        solution = self.fit.solution
        loss = survey.loss(solution)
        if loss < min(self.validation_losses, default=math.inf):
            self.x = solution
        self.validation_losses.append(loss)
        self._validated = self.fit.objective.meter.spent

    @property
    def _stalled(self) -> bool:
        return len(self.validation_losses) > _PATIENCE + int(np.argmin(self.validation_losses or [0]))
