"""Weighted stochastic block descent."""

from __future__ import annotations

from typing import Any

import numpy as np
from qiskit_algorithms.optimizers import ADAM

from .. import checks
from ..problems.base import Objective
from ..problems.bounds import Bounds
from ..schedules.freezing import SELECTIONS, Freezing
from ..schedules.scores import SCORES
from ..training.loop import Plan
from ..training.stages import Stages
from .base import BaseOptimizer

# With an explicit step: long enough for Adam's moments, which freezing clears, to build up again.
_WINDOW = 20


class WSBD(BaseOptimizer):
    """Trains an importance-weighted random subset of the parameters. Frozen ones cost no circuits.

    Plain `WSBD()` needs no tuning and stops by itself. See `BaseOptimizer` for `step` and the keywords
    shared with `Layerwise`: `maxiter`, `budget`, `batch_size`, `shots`, `seed`, `callback`, `progress`,
    `checkpoint`, `executor` and `simulator`.

    Args:
        freeze_fraction: The share of live parameters that is frozen at a time (the paper's λ). By default
            the step chooses; with an explicit step, a half.
        window: The steps between two draws of the active set (τ). By default 1; with an explicit step, 20.
        score: How importance is measured: "gain" (expected drop in loss, with waiting time), or from the
            derivatives of a window: "sum", "latest", "variance", "ema" or "fisher" (mean square).
        selection: "weighted" draws by score, "deterministic" keeps the top scores, "uniform" ignores them,
            and "layer" draws whole layers by their summed scores.
        reset_scores: Whether the scores of drawn parameters start again from zero.
        prune: Whether to use the circuit's structure: parameters that cannot change the loss are never paid
            for, and shifts that reach no common term share a circuit.
    """

    def __init__(
        self,
        step: Any = None,
        *,
        freeze_fraction: float | None = None,
        window: int | None = None,
        score: str = "gain",
        selection: str = "weighted",
        reset_scores: bool = True,
        prune: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(step, **shared)
        self.freeze_fraction = (
            None if freeze_fraction is None else checks.share("freeze_fraction", freeze_fraction, 1)
        )
        self.window = checks.optional_count("window", window)
        self.score = checks.choice("score", score, SCORES)
        self.selection = checks.choice("selection", selection, SELECTIONS)
        self.reset_scores = checks.flag("reset_scores", reset_scores)
        self.prune = checks.flag("prune", prune)

    @classmethod
    def paper(cls, step: Any = None, **overrides: Any) -> WSBD:
        """The algorithm of Kverne et al. (arXiv:2602.11383), with its published settings.

        One sample a step, 70 % frozen, windows of 100 steps, the sum of gradients as score, and no pruning.

        Args:
            step: The inner optimizer. By default Adam with a rate of 0.01 and β = 0.9 and 0.999.
            **overrides: Any keyword of `WSBD`.
        """
        published: dict[str, Any] = {
            "freeze_fraction": 0.7,
            "window": 100,
            "score": "sum",
            "batch_size": 1,
            "prune": False,
        }
        return cls(ADAM(lr=0.01, beta_2=0.999, tol=0.0) if step is None else step, **published | overrides)

    def _plan(self, objective: Objective, x0: np.ndarray, bounds: Bounds | None, warm: bool) -> Plan:
        layers = None
        if self.selection == "layer":
            if objective.model is None:
                raise ValueError(
                    "selection='layer' needs a circuit, and this loss is a black box. Use 'weighted'."
                )
            layers = objective.model.layers
        return Plan(
            Stages(objective, [objective.info.live]), self._schedule(layers), x0, warm, tuning=self.tuning
        )

    def _schedule(self, layers: np.ndarray | None) -> Freezing:
        window = self.window or (1 if self.step is None else _WINDOW)
        return Freezing(self.freeze_fraction, window, self.score, self.selection, self.reset_scores, layers)
