"""The eigensolvers of qiskit-algorithms and qiskit-optimization. Each passes a closure over the problem."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_algorithms import VQD, VQE, AdaptVQE
from qiskit_algorithms.utils import algorithm_globals

from ..cost import Prices
from ..runners.traits import comes_from
from ..training.host import Host
from ..training.result import Result
from . import rounds, sampling
from .callables import black_box, black_box_note, why_no_shifts
from .closing import ClosingJobs
from .recovery import callers, cells, intercept, private, variables
from .solvers import aux_operators, check_measurable, energy_of, notifier, price, runnable


def adapt(fun: Any, prices: Prices | None = None) -> Host:
    """The host behind an eigensolver's `evaluate_energy`."""
    (solver,) = cells(fun, "self")
    if isinstance(solver, VQD):
        return _vqd(solver, fun, prices)
    host = _vqe(solver, fun, prices) if isinstance(solver, VQE) else sampling.adapt(solver, fun, prices)
    return replace(host, redraws=solver.initial_point is None and _globals_of(solver).random_seed is None)


def overridden(host: Host, solver: Any, prices: Prices | None) -> Host:
    """`host`, a plain function, as that of a subclass of a solver."""
    name = type(solver).__name__
    host = replace(host, name=name, notes=black_box_note(f"{name} computes its own energy"))
    if isinstance(solver, VQD):
        return rounds.of_vqd(host, solver, *variables(solver, "step"))
    return rounds.of_adapt_vqe(host, outer, prices) if (outer := _adaptive(solver)) else host


def host_of(solver: Any, operator: Any) -> Host:
    """The host that `solver` would present for `operator`, found on a copy of the solver."""
    if not (isinstance(solver, VQE) or comes_from(solver, *sampling.SOLVERS)):
        raise TypeError(
            f"{type(solver).__name__} does not train one fixed circuit. Give a VQE, SamplingVQE or QAOA."
        )
    if operator is None:
        raise ValueError(f"The energy of {type(solver).__name__} depends on its operator. Give that as X.")
    twin = copy.copy(solver)
    # Solvers measure and resize their ansatz in place.
    vars(twin).update({k: v.copy() for k, v in vars(solver).items() if isinstance(v, QuantumCircuit)})
    run = partial(twin.compute_minimum_eigenvalue, operator)
    return intercept(twin, run, lambda fun, _: adapt(fun), _globals_of(solver).random)


def _globals_of(solver: Any) -> Any:
    """The `algorithm_globals` from which `solver` draws its start."""
    if not comes_from(solver, "qiskit_optimization"):
        return algorithm_globals
    from qiskit_optimization.utils import algorithm_globals as own

    return own


def _adaptive(solver: Any) -> AdaptVQE | None:
    """The AdaptVQE that is running `solver`, if one is."""
    return next((outer for outer in callers(AdaptVQE) if outer.solver is solver), None)


def _vqe(solver: VQE, fun: Any, prices: Prices | None) -> Host:
    ansatz, operator = cells(fun, "ansatz", "operator")
    estimator, extras = solver.estimator, aux_operators(solver, ansatz, lay_out=True)
    energy = energy_of(ansatz, operator, estimator)
    private(solver, "_ansatz")
    flat = solver._ansatz = runnable(ansatz, energy)  # its public setter would transpile again
    host = Host(name=type(solver).__name__, problem=energy, notify=notifier(solver))

    def energies(points: np.ndarray) -> np.ndarray:
        return estimator.run([(flat, operator, points)]).result()[0].data.evs

    if reason := why_no_shifts(energy.model):
        box = black_box(energies, energy.size, [estimator], {"problem": energy})
        host = replace(host, problem=box, notes=black_box_note(reason))
    if outer := _adaptive(solver):
        return rounds.of_adapt_vqe(host, outer, prices)
    if not extras:
        return host
    check_measurable(extras, energy)
    closing = ClosingJobs(solver, "estimator", prices)
    return replace(
        host,
        afterwards=price(estimator, flat, extras, prices),
        prepay=partial(closing.estimate, flat, extras),
        deliver=lambda _: closing.hand_over(),
    )


def _vqd(solver: VQD, fun: Any, prices: Prices | None) -> Host:
    step, operator, betas, states, lowest = cells(
        fun, "step", "operator", "betas", "prev_states", "current_optimal_point"
    )
    private(solver, "_ansatz")
    ansatz = solver._ansatz = runnable(solver.ansatz, energy_of(solver.ansatz, operator, solver.estimator))
    latest: list[np.ndarray] = []

    def evaluate(points: np.ndarray) -> np.ndarray:
        """VQD's own function, without its callback and its record of the lowest point."""
        job, penalties = solver.estimator.run([(ansatz, operator, points)]), np.zeros(len(points))
        if states:
            others = [state for state in states for _ in points]
            overlaps = solver.fidelity.run([ansatz] * len(others), others, np.tile(points, (len(states), 1)))
            fidelities = np.reshape(overlaps.result().fidelities, (len(states), -1))
            penalties = np.real(betas[: len(states)] @ fidelities)
        latest[:] = points, job.result()[0].data.evs, penalties
        return latest[1] + penalties

    def deliver(result: Result) -> None:
        """VQD ignores the result, and reports its record of the lowest point. The last call measured it."""
        points, energies, penalties = latest
        distances = np.abs(points - result.x).sum(axis=1)
        here = distances == distances.min()
        lowest.update(x=result.x.copy(), optimal_value=result.fun, eigenvalue=energies[here].mean())
        lowest["total_fidelity"] = [penalties[here].mean()]

    primitives = [solver.estimator, *([getattr(solver.fidelity, "_sampler", None)] if states else [])]
    host = Host(
        name=type(solver).__name__,
        problem=black_box(evaluate, ansatz.num_parameters, primitives, {}),
        notify=notifier(solver, step),
        afterwards=price(solver.estimator, ansatz, aux_operators(solver, ansatz), prices),
        deliver=deliver,
        notes=black_box_note("VQD adds overlaps with earlier states to the energy"),
    )
    return rounds.of_vqd(host, solver, step)
