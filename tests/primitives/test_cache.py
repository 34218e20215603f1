import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import PauliEvolutionGate, StatePreparation, efficient_su2
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector, random_unitary
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_wsbd.primitives import Estimator, Sampler, cache

OBSERVABLE = SparsePauliOp(["IIZX", "IIYZ", "XIIZ", "ZYXI", "IIXI"], [1, 2, 3, 4, 5])
A, B = Parameter("a"), Parameter("b")


@pytest.fixture
def compilations(monkeypatch):
    made, original = [], cache.simulator_for
    monkeypatch.setattr(cache, "simulator_for", lambda *a, **k: made.append(a) or original(*a, **k))
    return made


def check(estimator, circuit, observable=OBSERVABLE):
    point = np.linspace(0.4, 1.3, circuit.num_parameters)
    (found,) = estimator.run([(circuit, observable, point)]).result()
    expected = (
        Statevector(circuit.assign_parameters(point) if point.size else circuit)
        .expectation_value(observable)
        .real
    )
    assert found.data.evs == pytest.approx(expected, abs=1e-12)
    assert found.metadata["simulator"] == "built-in"
    return expected


def with_gate(add):
    circuit = QuantumCircuit(4)
    circuit.u(1, 2, 3, range(4))
    add(circuit)
    return circuit


def block(angle):
    inner = QuantumCircuit(2, name="block")
    inner.ryy(angle, 0, 1)
    return inner.to_gate()


def test_circuits_that_differ_in_any_one_thing_never_share_an_answer():
    odd = Parameter("2*a")
    changes = [
        lambda c: c.rx(0.5, 0),
        lambda c: c.rx(0.5 + 1e-10, 0),
        lambda c: c.rx(0.5, 1),
        lambda c: c.ry(0.5, 1),
        lambda c: c.rx(np.pi, 0),
        lambda c: c.rx(np.pi + 1e-10, 0),
        lambda c: c.rx(A, 0),
        lambda c: c.rx(A + 1e-10, 0),
        lambda c: c.u(A, B, 0.3, 0),
        lambda c: c.u(B, A, 0.3, 0),
        lambda c: c.u(B, 0.3, A, 0),
        lambda c: c.u(2 * A, odd, A, 0),
        lambda c: c.u(odd, 2 * A, A, 0),
        lambda c: c.cx(0, 1),
        lambda c: c.cx(1, 0),
        lambda c: c.cx(1, 0, ctrl_state=0),
        lambda c: c.append(block(0.5), [0, 1]),
        lambda c: c.append(block(0.6), [0, 1]),
        lambda c: c.append(PauliEvolutionGate(SparsePauliOp("XY"), A), [0, 1]),
        lambda c: c.append(PauliEvolutionGate(SparsePauliOp("ZY"), A), [0, 1]),
        lambda c: c.unitary(random_unitary(4, seed=0), [0, 1]),
        lambda c: c.unitary(random_unitary(4, seed=1), [0, 1]),
        lambda c: c.compose(StatePreparation(random_statevector(16, seed=0)), front=True, inplace=True),
        lambda c: c.compose(StatePreparation(random_statevector(16, seed=1)), front=True, inplace=True),
        lambda c: c.compose(raw_feature_vector(16), front=True, inplace=True),
    ]
    estimator = Estimator()
    values = [check(estimator, with_gate(change)) for change in changes * 2]
    assert len(set(values)) == len(changes)


class Custom(Gate):
    def __init__(self, matrix):
        super().__init__("custom", 1, [])
        self.matrix = matrix

    def __array__(self, dtype=None, copy=None):
        return self.matrix


def test_changes_in_place_are_seen():
    estimator, observable, matrix = Estimator(), OBSERVABLE.copy(), random_unitary(2, seed=0).data
    gate = Custom(matrix)
    circuit = with_gate(lambda c: (c.ry(A, 0), c.append(gate, [1], copy=False)))
    first = matrix.copy()
    changes = [
        lambda: None,
        lambda: circuit.cx(0, 1),
        lambda: circuit.data.__setitem__(-1, circuit.data[-1].replace(qubits=circuit.qubits[1::-1])),
        lambda: circuit.assign_parameters([0.9], inplace=True),
        lambda: np.copyto(matrix, random_unitary(2, seed=1).data),
        lambda: (np.copyto(matrix, first), np.copyto(observable.coeffs, 1)),
    ]
    values = set()
    for change in changes:
        change()
        values.add(check(estimator, circuit, observable))
    assert len(values) == len(changes)


def test_a_circuit_is_compiled_once_however_it_is_copied_or_bound(compilations):
    estimator = Estimator()
    for seed in range(3):
        circuit = efficient_su2(4)
        check(estimator, circuit, OBSERVABLE.copy())
        check(estimator, circuit.assign_parameters(np.random.default_rng(seed).random(32)))
    assert len(compilations) == 2


def test_the_cache_drops_what_was_used_least_recently(compilations, monkeypatch):
    monkeypatch.setattr(cache, "_ROOM", 6)
    estimator = Estimator()
    for reps in (0, 1, 0, 2, 0, 3, 0, 1):
        check(estimator, efficient_su2(4, reps=reps))
    assert len(compilations) == 5 and len(estimator._cache._entries) == 6


def test_threads_may_share_a_primitive():
    estimator = Estimator()
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda i: check(estimator, efficient_su2(4, reps=i % 3)), range(24)))
    assert len(set(values)) == 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_pickle_goes_on_with_the_same_shots_and_holds_no_cache(clone):
    circuit = efficient_su2(3).assign_parameters(np.ones(24)).measure_all(inplace=False)
    sampler = Sampler(default_shots=50, seed=3)
    sampler.run([circuit])
    twin = clone(sampler)
    assert twin.run([circuit]).result()[0].data.meas == sampler.run([circuit]).result()[0].data.meas
    assert set(sampler.__getstate__()) == {"backend", "default_shots", "seed"}
    assert b"qiskit_wsbd.primitives." not in pickle.dumps(sampler)
    assert clone(Estimator(default_precision=0.1)).default_precision == 0.1
