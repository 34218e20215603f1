"""What a task is, and the tasks with random starts. Held-out tasks are never tuned on."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import efficient_su2, qaoa_ansatz, real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from sklearn.datasets import load_breast_cancer, load_diabetes

from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.compiled import CompiledModel
from qiskit_wsbd.problems.losses import CrossEntropy, Squared
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.runners.base import Runner

from ..mnist import Split, as_angles, load_mnist
from .gaussian import CircuitModel, EnergyModel, grouped
from .heron import on_heron

# H₂ at 0.735 Å in STO-3G, Jordan-Wigner, in hartree, from PennyLane's `qchem.molecular_hamiltonian`.
H2 = SparsePauliOp.from_list(
    (label, coefficient)
    for labels, coefficient in {
        "IIII": -0.0905789950,
        "IIIZ IIZI": 0.1721839329,
        "IZII ZIII": -0.2257534877,
        "IIZZ": 0.1689275390,
        "ZZII": 0.1746434299,
        "IZIZ ZIZI": 0.1209126325,
        "IZZI ZIIZ": 0.1661454323,
        "YXXY XYYX": 0.0452327998,
        "XXYY YYXX": -0.0452327998,
    }.items()
    for label in labels.split()
)


@dataclass(frozen=True, eq=False)
class Task:
    """A problem to train on, and the one that judges the result.

    Attributes:
        name: Its key on the command line and in stored results.
        title: Its name in tables.
        build: Makes the training problem and the judging one, which holds the test samples.
        held_out: Whether the default was designed without looking at it.
        span: Starts are uniform in [0, span).
        group: A key of `conditions.GROUPS`.
        starts: The number of shared starts. The slowest to simulate have fewer.
        modelled: Which peers run on `model`, since sampling their circuits would take too long.
    """

    name: str
    title: str
    build: Callable[[], tuple[CircuitProblem, CircuitProblem]]
    held_out: bool = False
    span: float = 2 * np.pi
    group: str = "random"
    starts: int = 20
    modelled: Literal["none", "gradients", "all"] = "none"

    @cached_property
    def _problems(self) -> tuple[CircuitProblem, CircuitProblem]:
        return self.build()

    @property
    def problem(self) -> CircuitProblem:
        """What optimizers are given."""
        return self._problems[0]

    @property
    def label(self) -> str:
        """Its title, with a dagger if it is held out."""
        return self.title + " †" * self.held_out

    @property
    def learning(self) -> bool:
        """Whether it has data, rather than being an energy."""
        return bool(len(self.problem.model.inputs))

    @property
    def judged(self) -> CircuitProblem:
        """What quality is computed from."""
        return self._problems[1]

    @cached_property
    def model(self) -> EnergyModel:
        """A fast model of an energy under shots, in the bases that an Estimator would choose."""
        return self._model_in(grouped(self.problem.readout))

    @cached_property
    def split_model(self) -> EnergyModel:
        """The same in the bases that our optimizer shares its shots among."""
        return self._model_in(self.problem.readout.parts)

    def _model_in(self, bases: list[SparsePauliOp]) -> EnergyModel:
        return CircuitModel(self.problem, bases)

    @property
    def fast_stand_in(self) -> Callable[[Runner], Runner] | None:
        """A faster runner that approximates the real one for our optimizer, if there is one."""
        return None

    def start(self, index: int) -> np.ndarray:
        """The start that every method shares in run `index`."""
        return self._rng(index).uniform(0, self.span, self.problem.size)

    def _rng(self, index: int) -> np.random.Generator:
        return np.random.default_rng([zlib.crc32(self.name.encode()), index])

    @cached_property
    def _judge(self) -> CompiledModel:
        return CircuitObjective.of(self.judged).compiled

    @cached_property
    def _floor(self) -> float:
        if self.learning:
            return 0.0
        return np.linalg.eigvalsh(self.judged.readout.operators[0].to_matrix())[0]

    def quality(self, points: np.ndarray) -> np.ndarray:
        """At each of (points, size), the exact energy above the ground state, or the exact test loss."""
        return self.assess(points)[0]

    def assess(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`quality`, and a classifier's test accuracy (otherwise 0). No optimizer pays for either."""
        distinct, index = np.unique(np.atleast_2d(points), axis=0, return_inverse=True)
        losses, accuracy = self._losses(distinct)
        return losses[index] - self._floor, accuracy[index]

    def _losses(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        judged = self.judged
        # One point at a time, since the angles of all samples at all points can fill the memory.
        pieces = np.split(points, len(points)) if self.learning else [points]
        outputs = np.concatenate([self._judge.outputs(piece, judged.samples, None).mean for piece in pieces])
        right = (outputs.argmax(axis=2) == judged.targets.argmax(axis=1)) & (judged.readout.size > 1)
        return judged.loss.value(outputs, judged.targets).mean(axis=1), right.mean(axis=1)


def chain(qubits: int, couplings: tuple[str, ...], field: str = "", sign: float = 1.0) -> SparsePauliOp:
    """An open spin chain with unit couplings between neighbours, and a unit field."""
    terms = [(pauli, [i, i + 1], sign) for pauli in couplings for i in range(qubits - 1)]
    terms += [(pauli, [i], sign) for pauli in field for i in range(qubits)]
    return SparsePauliOp.from_sparse_list(terms, qubits)


def ising(qubits: int) -> SparsePauliOp:
    """−Σ ZZ − Σ X."""
    return chain(qubits, ("ZZ",), "X", -1.0)


def heisenberg(qubits: int) -> SparsePauliOp:
    """Σ XX + YY + ZZ."""
    return chain(qubits, ("XX", "YY", "ZZ"))


def paper_ansatz(qubits: int, layers: int, entangler: str = "cz") -> QuantumCircuit:
    """Layers of RX then RZ on every qubit, each followed by a ring of `entangler`."""
    weights = iter(ParameterVector("w", 2 * qubits * layers))
    circuit = QuantumCircuit(qubits)
    for _ in range(layers):
        for qubit in range(qubits):
            circuit.rx(next(weights), qubit)
            circuit.rz(next(weights), qubit)
        for qubit in range(qubits if qubits > 2 else qubits - 1):
            getattr(circuit, entangler)(qubit, (qubit + 1) % qubits)
    return circuit


def energy(ansatz: QuantumCircuit, hamiltonian: SparsePauliOp) -> tuple[CircuitProblem, CircuitProblem]:
    """A ground-state search."""
    problem = CircuitProblem(Model(ansatz, list(ansatz.parameters), Observables([hamiltonian])))
    return problem, problem


def mnist(qubits: int, layers: int) -> tuple[CircuitProblem, CircuitProblem]:
    """Digits 0 to 3, read from the four outcomes of two qubits."""
    data = load_mnist(range(4), qubits)
    return _supervised(_rx_map(qubits), paper_ansatz(qubits, layers), Classes([0, 1], int, 4), data)


def parity(qubits: int, layers: int, entangler: str = "cx") -> tuple[CircuitProblem, CircuitProblem]:
    """The parity of every bit string, read from one qubit. RX(π) is an X gate.

    The rings are of CX. Through the paper's CZ, one qubit cannot see every bit at any published size.
    """
    bits = np.array(list(itertools.product((0, 1), repeat=qubits)))
    data = Split(np.pi * bits, np.pi * bits, bits.sum(axis=1) % 2, bits.sum(axis=1) % 2)
    return _supervised(_rx_map(qubits), paper_ansatz(qubits, layers, entangler), Classes([0], int, 2), data)


def cancer(qubits: int, reps: int = 3) -> tuple[CircuitProblem, CircuitProblem]:
    """A stock VQC on the Wisconsin breast cancer data. It reads its class from the lowest bit."""
    data = as_angles(*load_breast_cancer(return_X_y=True), qubits, 1.0)
    readout = Classes(range(qubits), lambda outcome: outcome % 2, 2)
    return _supervised(zz_feature_map(qubits, reps=1), real_amplitudes(qubits, reps=reps), readout, data)


def _diabetes() -> tuple[CircuitProblem, CircuitProblem]:
    x, y = load_diabetes(return_X_y=True)
    data = as_angles(x, 2 * (y - y.min()) / np.ptp(y) - 1, 4, np.pi)
    return _supervised(_rx_map(4), efficient_su2(4, reps=2), Observables([SparsePauliOp("ZZZZ")]), data)


def _maxcut() -> tuple[CircuitProblem, CircuitProblem]:
    prism = [(0, 1), (1, 2), (2, 0), (3, 4), (4, 5), (5, 3), (0, 3), (1, 4), (2, 5)]
    cost = SparsePauliOp.from_sparse_list([("ZZ", edge, 0.5) for edge in prism], 6)
    return energy(qaoa_ansatz(cost, reps=3), cost)


def _rx_map(qubits: int) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits)
    for qubit, feature in enumerate(ParameterVector("x", qubits)):
        circuit.rx(feature, qubit)
    return circuit


def _supervised(
    feature_map: QuantumCircuit, ansatz: QuantumCircuit, readout: Classes | Observables, data: Split
) -> tuple[CircuitProblem, CircuitProblem]:
    classifier = isinstance(readout, Classes)
    train_y, test_y = (np.eye(readout.size)[y] if classifier else y[:, None] for y in data[2:])
    model = Model(feature_map.compose(ansatz), list(ansatz.parameters), readout, list(feature_map.parameters))
    train = CircuitProblem(model, data.train_x, train_y, CrossEntropy() if classifier else Squared())
    return train, replace(train, features=data.test_x, targets=test_y)


TASKS = {
    task.name: task
    for task in (
        Task("ising4", "Ising 4", lambda: energy(efficient_su2(4, reps=2), ising(4))),
        Task("h2", "H₂", lambda: energy(real_amplitudes(4, reps=4), H2)),
        Task("maxcut", "QAOA MaxCut 6", _maxcut, span=1.0),
        Task(
            "deep_energy",
            "Heisenberg 5, deep",
            lambda: energy(efficient_su2(5, reps=20), heisenberg(5)),
            starts=10,
        ),
        Task("mnist4x2", "MNIST 4×2", lambda: mnist(4, 2)),
        Task("mnist8x3", "MNIST 8×3", lambda: mnist(8, 3)),
        Task("cancer", "Breast cancer VQC 4", lambda: cancer(4)),
        Task("deep_mnist", "MNIST 5×22", lambda: mnist(5, 22), starts=10),
        Task("heisenberg5", "Heisenberg 5", lambda: energy(real_amplitudes(5, reps=4), heisenberg(5)), True),
        Task("ising10", "Ising 10", lambda: energy(real_amplitudes(10, reps=2), ising(10)), True, starts=10),
        Task("mnist10x5", "MNIST 10×5", lambda: mnist(10, 5), True, starts=10),
        Task("parity", "Parity 6×3", lambda: parity(6, 3), True),
        Task("diabetes", "Diabetes regression 4", _diabetes, True),
    )
}
DEVICE_TASKS = {
    task.name: task
    for task in (
        Task("ising3", "Ising 3", lambda: on_heron(energy(real_amplitudes(3, reps=2), ising(3)))),
        Task("cancer2", "Breast cancer VQC 2", lambda: on_heron(cancer(2))),
    )
}
