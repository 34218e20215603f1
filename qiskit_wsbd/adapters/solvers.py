"""What all eigensolvers have: an energy, a callback, and jobs of their own once it is minimised."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ..circuits.lowering import lower
from ..circuits.observables import expectations, pauli_sum
from ..cost import Cost, Prices
from ..problems.model import Model
from ..problems.problem import CircuitProblem
from ..runners.as_run import as_run
from ..runners.connection import Connection, Execution
from ..runners.metering import Meter
from ..runners.quotes import quote
from ..runners.traits import backend_of, is_built_in, is_reference
from ..simulator.threads import amplitudes_in_memory
from .recovery import argument


def energy_of(ansatz: QuantumCircuit, operator: Any, primitive: Any) -> CircuitProblem:
    """The expectation value of `operator`, as `primitive` computes it."""
    readout = expectations([operator], ansatz, "operator")
    model = Model(as_run(ansatz, primitive), list(ansatz.parameters), readout)
    return CircuitProblem(model, execution=Execution(primitive=primitive))


def runnable(ansatz: QuantumCircuit, energy: CircuitProblem) -> QuantumCircuit:
    """What the solver should go on to run by itself: the circuit that is trained, or a backend's own."""
    if backend_of(energy.execution.primitive) is not None:
        return ansatz
    if energy.circuit is not ansatz:
        energy.circuit.parameter_bounds = getattr(ansatz, "parameter_bounds", None)  # for its next run
    return energy.circuit


def aux_operators(solver: Any, ansatz: QuantumCircuit, lay_out: bool = False) -> list[SparsePauliOp]:
    """The `aux_operators` that the solver will measure at the solution, in one job. It skips zeros."""
    given = argument(solver, "aux_operators") or []
    operators = [
        op for op in (given.values() if isinstance(given, dict) else given) if op is not None and op != 0
    ]
    if lay_out and ansatz.layout is not None:
        operators = [operator.apply_layout(ansatz.layout) for operator in operators]
    return nonzero(pauli_sum(operator, ansatz, "aux_operator") for operator in operators)


def check_measurable(operators: list[SparsePauliOp], energy: CircuitProblem) -> None:
    """Refuse `aux_operators` that are too wide to simulate, since the solver would fail after the fit."""
    estimator, width = energy.execution.primitive, energy.circuit.num_qubits
    if is_reference(estimator) and 1 << width > amplitudes_in_memory(np.dtype(complex).itemsize):
        raise ValueError(
            f"VQE measures aux_operators on {type(estimator).__name__}, which cannot hold {width} qubits. "
            "Use Estimator() from qiskit_wsbd.primitives."
        )
    if is_built_in(estimator):
        readout = expectations(operators, energy.circuit, "aux_operator")
        connection = Connection(energy.execution, Meter(), np.random.default_rng(0))
        connection.runner(lower(energy.circuit, ()), readout)


def nonzero(operators: Iterable[SparsePauliOp]) -> list[SparsePauliOp]:
    """Those that a solver would send."""
    return [operator for operator in operators if operator.simplify().coeffs.any()]


def price(
    estimator: Any, ansatz: QuantumCircuit, operators: list[SparsePauliOp], prices: Prices | None
) -> Cost:
    """The cost of the job in which a solver measures `operators` at one point."""
    pub = ansatz, operators, np.zeros(ansatz.num_parameters)
    return quote(estimator, [pub], prices)[0] if operators else Cost()


def notifier(solver: Any, *extra: int) -> Callable[[int, np.ndarray, float], None] | None:
    """Call the solver's callback as (count, parameters, value, metadata), followed by `extra`."""
    if solver.callback is None:
        return None
    return lambda count, x, value: solver.callback(count, x.copy(), value, {}, *extra)
