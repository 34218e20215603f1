"""A loss over a data set to minimise without a host class."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks
from ..problems.custom_loss import CustomLoss
from ..problems.function import CircuitFunction
from ..problems.linearity import linearised
from ..problems.problem import CircuitProblem
from . import data


class Problem(CircuitFunction):
    """The mean loss of a network over a data set, as a function of its weights.

    `WSBD` and `Layerwise` see the circuit and the samples inside it. To any other optimizer it is a plain
    callable, whose cost is counted in the same way.

    Args:
        qnn: An `EstimatorQNN` or a `SamplerQNN`. Its primitive runs the circuits.
        X: The features, as (samples, inputs). None for a network with no inputs.
        y: A label or a row of targets for each sample, if the loss needs them.
        loss: "squared_error", "absolute_error", "cross_entropy" (in bits), one of Qiskit's `Loss` objects,
            or a function of `(outputs, y)` that gives one value a sample. It gets some samples' outputs, as
            (samples, outputs), and their entries of `y`, or None. It needs no derivative.
        sample_weight: A weight for each sample, as in `np.average`.
        shots: Shots for each circuit, in place of the primitive's.
        seed: Makes the simulated noise of direct calls repeatable. A fit takes the optimizer's seed.

    Attributes:
        problem: The circuit, data and loss as they run.

    Example:
        >>> problem = Problem(qnn, X, y, loss=lambda outputs, y: np.maximum(0, 1 - y * outputs[:, 0]))
        >>> result = WSBD().minimize(problem, np.full(problem.num_parameters, 0.1))
    """

    def __init__(
        self,
        qnn: Any,
        X: Any,
        y: Any = None,
        *,
        loss: Any,
        sample_weight: Any = None,
        shots: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        from . import losses, networks  # Qiskit's networks and losses are slow to import

        shots = checks.optional_count("shots", shots)
        model, execution = networks.final_wiring(qnn)
        if not model.weights:
            raise ValueError("The network has no weights to train. Give it weight_params.")
        if not model.inputs and (X is None or not len(X)):
            X, y = np.empty((1, 0)), None if y is None else data.dense(y).reshape(1, -1)
        features = data.features(X, len(model.inputs))
        ours, targets = losses.loss_and_targets(loss, y, len(features), model.readout)
        problem = CircuitProblem(model, features, targets, ours, replace(execution, shots=shots))
        if sample_weight is not None:
            problem = problem.weighted(data.sample_weights(sample_weight, len(features)))
        super().__init__(linearised(problem) if isinstance(ours, CustomLoss) else problem, seed)
