"""An energy to minimise without a host class."""

from __future__ import annotations

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BaseEstimatorV2

from .. import checks
from ..circuits.observables import expectations, pauli_sum
from ..cost import Prices
from ..runners.as_run import as_run
from ..runners.connection import Execution
from .function import CircuitFunction
from .model import Model
from .problem import CircuitProblem


class Energy(CircuitFunction):
    """The expectation value of a Hamiltonian, as a function of an ansatz's parameters.

    `WSBD` and `Layerwise` see the circuit inside it. To any other optimizer it is a plain callable, whose
    cost is counted in the same way.

    Args:
        ansatz: The circuit. Points follow the order of `ansatz.parameters`. Final measurements are ignored.
        hamiltonian: A Hermitian `SparsePauliOp`, `SparseObservable`, `Pauli`, `Operator`, label or
            dictionary of labels, as wide as `ansatz`. For an ansatz that is already transpiled, lay it out.
        estimator: The Estimator to run on. Without one, the built-in simulator runs.
        pass_manager: Transpiles the ansatz, once. The Hamiltonian follows the layout.
        shots: Shots for each circuit, in place of the estimator's. With neither, values are exact.
        prices: What quantum work costs. By default they follow the backend.
        seed: Makes the simulated noise of direct calls repeatable. A fit takes the optimizer's seed.

    Attributes:
        problem: The circuit and Hamiltonian as they run.

    Example:
        >>> energy = Energy(efficient_su2(4), SparsePauliOp(["ZZII", "IZZI", "IIXX"]))
        >>> result = WSBD().minimize(energy, np.full(energy.num_parameters, 0.1))
    """

    def __init__(
        self,
        ansatz: QuantumCircuit,
        hamiltonian: Any,
        estimator: Any = None,
        *,
        pass_manager: Any = None,
        shots: int | None = None,
        prices: Prices | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        _check_arguments(ansatz, estimator, pass_manager)
        shots = checks.optional_count("shots", shots)
        checks.optional_instance("prices", prices, Prices, "Prices, such as Prices(job=3.0, shot=1.2e-5)")
        operator = pauli_sum(hamiltonian, ansatz, "hamiltonian")
        circuit = as_run(ansatz, estimator).copy()
        if pass_manager is not None:
            # The transpiler drops phases before a measurement, and a Hamiltonian with X or Y terms sees them.
            circuit = pass_manager.run(ansatz.remove_final_measurements(inplace=False))
            operator = operator.apply_layout(circuit.layout, circuit.num_qubits)
        model = Model(circuit, list(ansatz.parameters), expectations([operator], circuit, "hamiltonian"))
        execution = Execution(primitive=estimator, shots=shots, prices=prices)
        super().__init__(CircuitProblem(model, execution=execution), seed)


def _check_arguments(ansatz: Any, estimator: Any, pass_manager: Any) -> None:
    if not isinstance(ansatz, QuantumCircuit):
        raise TypeError(f"ansatz={ansatz!r} is not a circuit. Call Energy(ansatz, hamiltonian, estimator).")
    if not ansatz.num_parameters:
        raise ValueError("The ansatz has no parameters to train. Give a circuit with free parameters.")
    if estimator is not None and not isinstance(estimator, BaseEstimatorV2):
        raise TypeError(
            f"estimator={estimator!r} is not an Estimator. Give an instance of a V2 Estimator, or None."
        )
    if pass_manager is not None and not hasattr(pass_manager, "run"):
        raise TypeError(
            f"pass_manager={pass_manager!r} cannot run. Give one from generate_preset_pass_manager."
        )
