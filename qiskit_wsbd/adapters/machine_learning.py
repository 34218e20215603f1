"""The classifiers and regressors of qiskit-machine-learning."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier, TrainableModel
from qiskit_machine_learning.algorithms.objective_functions import (
    BinaryObjectiveFunction,
    MultiClassObjectiveFunction,
    ObjectiveFunction,
    OneHotObjectiveFunction,
)
from qiskit_machine_learning.utils import algorithm_globals
from qiskit_machine_learning.utils.loss_functions import L1Loss, L2Loss

from ..circuits.readout import Classes
from ..problems.black_box import BlackBox
from ..problems.custom_loss import NOT_SEPARABLE, own_loss
from ..problems.losses import CrossEntropy, Linear
from ..problems.problem import CircuitProblem
from ..training.host import Host
from . import data, networks
from .callables import black_box, black_box_note, pointwise, why_no_shifts
from .losses import stock_loss
from .recovery import behaves_as, callers, cells, intercept, module_of, private

_OBJECTIVES = (BinaryObjectiveFunction, MultiClassObjectiveFunction, OneHotObjectiveFunction)

# Finding the classes that `interpret` can give takes a call for every outcome.
_ENUMERATED_BITS = 16


def adapt(fun: Any, jac: Any, model_callback: Callable[..., Any] | None) -> Host:
    """The host behind the `fun` and `jac` of a model's `fit`."""
    # `fun` is a method of the objective, or a closure over it once the model has a callback.
    if module_of(fun) == TrainableModel.__module__:
        (objective,) = cells(fun, "function")
    else:
        objective = getattr(fun, "__self__", None)
    wrapped = not isinstance(objective, ObjectiveFunction)
    if wrapped:  # someone put a function of their own around it, such as a penalty
        objective = private(jac, "__self__")
    network = private(objective, "_neural_network")
    model = next((m for m in callers(TrainableModel) if m.neural_network is network), None)

    classifier = isinstance(model, NeuralNetworkClassifier)
    if classifier:
        data.check_categories(getattr(private(model, "_target_encoder"), "categories_", ()))
    found = _problem(objective, classifier)
    if wrapped:
        found = "another function wraps the model's objective"
    problem: CircuitProblem | BlackBox
    if isinstance(found, str):
        problem, notes = _opaque(fun, objective), black_box_note(found)
    else:
        problem, notes = found, ()
    if not (classifier or wrapped) and model is not None:
        notes += _check_targets(objective)
    # The optimizer's attribute goes stale when a model's setters are used, or two models share an optimizer.
    callback = model_callback if model is None else model.callback
    return Host(
        name="the model" if model is None else type(model).__name__,
        problem=problem,
        notify=None if callback is None else lambda _, weights, loss: callback(weights.copy(), loss),
        warm=model is not None and model.warm_start and private(model, "_fit_result") is not None,
        notes=notes,
    )


def host_of(model: Any, X: Any, y: Any) -> Host:
    """The host that `model.fit(X, y)` would present, found on a copy of the model."""
    if not isinstance(model, TrainableModel):
        raise TypeError(
            f"{type(model).__name__} has no neural network. Give a VQC, a VQR or one of their bases."
        )
    if X is None or y is None:
        raise ValueError(f"The loss of {type(model).__name__} depends on its data. Give X and y, as for fit.")
    twin: Any = copy.copy(model)
    twin._neural_network = copy.copy(private(model, "_neural_network"))
    if isinstance(model, NeuralNetworkClassifier):
        twin._target_encoder = copy.deepcopy(private(model, "_target_encoder"))
    X, y = (values if hasattr(values, "toarray") else np.asarray(values) for values in (X, y))
    return intercept(
        twin, lambda: twin.fit(X, y), lambda fun, jac: adapt(fun, jac, None), algorithm_globals.random
    )


def _problem(objective: ObjectiveFunction, classifier: bool) -> CircuitProblem | str:
    """Check the data and the network. Describe them, or else say why they can only be called."""
    network, loss = private(objective, "_neural_network"), private(objective, "_loss")
    features = data.features(private(objective, "_X"), network.num_inputs)
    if not any(behaves_as(objective, stock, "objective", "_neural_network_forward") for stock in _OBJECTIVES):
        networks.wiring(network)
        return f"{type(objective).__name__} computes its own objective"
    (outputs,) = network.output_shape
    one_hot = isinstance(objective, OneHotObjectiveFunction)
    labels = data.labels(private(objective, "_y"), len(features), outputs if one_hot else 1)
    wiring = networks.wiring(network)
    if classifier and outputs == 1:
        data.check_signs(labels)
    elif classifier:
        data.check_classes(labels.argmax(axis=1) if one_hot else labels, _predictable(wiring, outputs))

    ours = stock_loss(loss)
    if isinstance(objective, MultiClassObjectiveFunction):
        if isinstance(ours, CrossEntropy):
            raise data.DataError(
                f"loss='cross_entropy' cannot compare the network's {outputs} outputs with plain labels. "
                "Use a classifier with one_hot=True."
            )
        # Σ output_i·loss(i, y) is linear in the outputs, whatever the loss.
        columns = [np.ravel(loss(np.full(len(labels), i), labels[:, 0])) for i in range(outputs)]
        ours, labels = Linear(), np.column_stack(columns).astype(float)
    if wiring is None:
        return f"{type(network).__name__} computes its own forward pass"
    model, execution = wiring
    if ours is None:
        if (own := own_loss(loss, labels, model.readout)) is None:
            return f"the loss {type(loss).__name__} {NOT_SEPARABLE}"
        ours, labels = own
        if ours.flat:
            return f"the loss {type(loss).__name__} has no slope"
    if reason := why_no_shifts(model):
        return reason
    if not networks.reads_final_state(model):
        return "the network reads a mid-circuit measurement"
    return CircuitProblem(model, features, labels, ours, execution)


def _check_targets(objective: ObjectiveFunction) -> tuple[str, ...]:
    """Compare a regressor's targets with its outputs, unless a part of the user's own may rescale them."""
    network, loss = private(objective, "_neural_network"), private(objective, "_loss")
    distance = any(behaves_as(loss, stock, "__call__", "evaluate") for stock in (L1Loss, L2Loss))
    if not distance or type(objective) is not BinaryObjectiveFunction:
        return ()
    if (reach := networks.output_range(network)) is None:
        return ()
    return data.check_targets(data.labels(objective._y, objective._X.shape[0], 1), *reach)


def _predictable(wiring: Any, outputs: int) -> np.ndarray:
    readout = wiring and wiring[0].readout
    if isinstance(readout, Classes) and len(readout.qubits) <= _ENUMERATED_BITS:
        return readout.table
    return np.arange(outputs)


def _opaque(fun: Any, objective: ObjectiveFunction) -> BlackBox:
    network = private(objective, "_neural_network")
    private(objective, "_last_forward_weights")

    def afresh(weights: np.ndarray) -> float:
        # The objective reuses its last pass for weights that are merely close, which hides small differences.
        objective._last_forward_weights = None
        return fun(weights)

    precision = getattr(network, "default_precision", None)
    own = {name: getattr(network, name, None) for name in ("circuit", "observables", "interpret")}
    wiring = networks.wiring(network)  # a checkpoint recognises a model under any layout
    parts = {
        **({"model": wiring[0]} if wiring else own),
        "features": data.features(objective._X, network.num_inputs),
        "targets": objective._y,
        "loss": objective._loss,
        "classes": [type(network), type(objective)],
    }
    box = black_box(
        pointwise(afresh), network.num_weights, [networks.primitive_of(network)], parts, precision
    )
    return replace(box, batched=False)  # an objective takes one point at a time
