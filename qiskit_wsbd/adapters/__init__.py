"""Turn what a host passes to `minimize` into the problem behind it.

Hosts pass only `fun` and `jac`, and `jac` pays for every parameter and every sample. So the circuit,
primitive, data and loss are recovered from `fun`, and `jac` is never called. Nothing outside this package
reads a host's private attributes, or changes a user's model.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..cost import Prices
from ..problems.black_box import BlackBox
from ..problems.function import CircuitFunction
from ..problems.problem import CircuitProblem
from ..runners.traits import comes_from
from ..training.host import Host
from .callables import black_box, black_box_note, function_box, pointwise, why_no_shifts
from .recovery import callers, module_of

__all__ = ["Host", "adapt", "problem_of"]

_ML = "qiskit_machine_learning.algorithms"
_EIGENSOLVERS = (
    "qiskit_algorithms.minimum_eigensolvers",
    "qiskit_algorithms.eigensolvers",
    "qiskit_optimization.minimum_eigensolvers",
)


def adapt(
    fun: Any,
    jac: Any,
    size: int,
    model_callback: Callable[..., Any] | None = None,
    prices: Prices | None = None,
) -> Host:
    """Recognise the caller of `minimize`, check it, and repair it where that is safe. No job is sent.

    Args:
        fun: What `minimize` was given: a host's function, one of ours, or any callable.
        jac: Its gradient, which only helps to recognise the host.
        size: The length of the starting point.
        model_callback: The optimizer's `callback` attribute, where ML models put their own.
        prices: What work costs, if the user says so.

    Raises:
        ValueError: If the host's data, labels, observables or wiring cannot be trained.
        TypeError: If `fun` is not callable.
        RuntimeError: If a known host no longer has the insides that are read here.
    """
    host = _recognise(fun, jac, size, model_callback, prices)
    if host.problem.size == 0:
        raise ValueError(f"{host.name} has no parameters to train. Give a circuit with free parameters.")
    if size != host.problem.size:
        raise ValueError(
            f"The starting point (x0 or initial_point) has {size} values, but {host.name} has "
            f"{host.problem.size} parameters. Give one value for each."
        )
    return host


def problem_of(model: Any, X: Any = None, y: Any = None) -> CircuitProblem:
    """The problem that training `model` would solve. No job is sent, and `model` is left as it is.

    Args:
        model: A classifier or regressor, a VQE, SamplingVQE or QAOA, an `Energy` or a `Problem`.
        X: A model's features, or an eigensolver's operator.
        y: A model's labels or targets.

    Raises:
        TypeError: If `model` is none of these, or could only be trained as a black box.
        ValueError: If the data is missing, or training would refuse it.
    """
    if comes_from(model, _ML):
        from . import machine_learning

        host = machine_learning.host_of(model, X, y)
    elif comes_from(model, *_EIGENSOLVERS):
        from . import algorithms

        host = algorithms.host_of(model, X)
    elif comes_from(model, "qiskit_wsbd.sklearn"):
        return model._problem_of(X, y)
    elif isinstance(model, CircuitProblem | CircuitFunction):
        if X is not None or y is not None:
            raise ValueError(f"X and y do not apply to {type(model).__name__}. Leave them out.")
        host = _recognise(model, None, 0, None, None)
    else:
        raise TypeError(
            f"model={model!r} has no circuit to read. Give a classifier or regressor with its data, "
            "a VQE, SamplingVQE or QAOA with its operator, an Energy or a Problem."
        )
    if not isinstance(host.problem, CircuitProblem):
        raise TypeError(
            f"This {host.name} can only be trained as a black box, so it has no circuit to read. "
            + " ".join(host.notes)
        )
    return host.problem


def _recognise(
    fun: Any, jac: Any, size: int, model_callback: Callable[..., Any] | None, prices: Prices | None
) -> Host:
    if isinstance(fun, CircuitProblem | BlackBox):
        return Host(name="the problem", problem=fun)
    if isinstance(fun, CircuitFunction):
        return _own(fun)
    if not callable(fun):
        raise TypeError(f"fun={fun!r} is not callable. Give a function of the parameters, or an Energy.")
    # Each family is imported only once one of its members has shown up.
    if module_of(fun).startswith(_ML) or comes_from(getattr(jac, "__self__", None), _ML):
        from . import machine_learning

        return machine_learning.adapt(fun, jac, model_callback)
    if module_of(fun).startswith(_EIGENSOLVERS):
        from . import algorithms

        return algorithms.adapt(fun, prices)
    host = Host(name="the function", problem=function_box(fun, size))
    if solvers := [caller for caller in callers(object) if comes_from(caller, *_EIGENSOLVERS)]:
        from . import algorithms

        return algorithms.overridden(host, solvers[0], prices)
    return host


def _own(fun: CircuitFunction) -> Host:
    """An `Energy` or a `Problem`."""
    name, problem = type(fun).__name__, fun.problem
    overridden = type(fun).__call__ is not CircuitFunction.__call__
    reason = f"{name} overrides __call__" if overridden else why_no_shifts(problem.model)
    if not reason and problem.loss.flat:
        reason = "the loss has no slope"
    if not reason:
        return Host(name=name, problem=problem, account=fun._meter.count)
    execution, parts = problem.execution, {"problem": problem, "class": type(fun)}
    box = black_box(pointwise(fun) if overridden else fun, problem.size, [execution.primitive], parts)
    noisy = bool(execution.shots or (execution.precision and execution.most_shots)) or box.noisy
    box = replace(box, batched=not overridden, noisy=noisy, prices=execution.prices)
    return Host(name=name, problem=box, notes=black_box_note(reason))
