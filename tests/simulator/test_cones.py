"""Simulation by light cones, against whole states and matrix product states."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qiskit import transpile
from qiskit.circuit.library import efficient_su2, qaoa_ansatz
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap
from qiskit_aer.primitives import EstimatorV2

from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.simulator import Simulator, simulator_for
from qiskit_wsbd.simulator.cones import ConeSimulator
from tests.wide import chain, ising, local_terms, mixed_circuit

NO_SLOTS = np.empty(0, int)


def lowered(circuit):
    return lower(circuit, circuit.parameters)


def random_case(seed, width=7):
    rng = np.random.default_rng(seed)
    circuit = lowered(mixed_circuit(width, 30, rng))
    operators = [local_terms(width, 4, rng) + SparsePauliOp("I" * width, k) for k in range(3)]
    return circuit, Observables(operators), rng.uniform(0, 6, (2, len(circuit.expressions))), rng


def state_of(circuit, angles):
    return Statevector(circuit.circuit.assign_parameters(angles))


@pytest.mark.parametrize("seed", range(25))
def test_values_shifts_and_derivatives_are_exact(seed):
    circuit, readout, angles, rng = random_case(seed)
    slots = rng.integers(angles.shape[1], size=5)  # unsorted, and some twice
    moves = np.eye(angles.shape[1])[slots] * np.pi / 2
    states = [[state_of(circuit, row + move) for move in (0, *moves, *-moves)] for row in angles]
    expected = np.real([[[s.expectation_value(o) for o in readout.operators] for s in row] for row in states])
    cones = ConeSimulator(circuit, readout)
    assert cones.shifted(angles, slots, 0, 1, rng)[:, 0] == pytest.approx(expected, abs=1e-12)
    assert cones.shifted(angles, slots, 10**14, 1, rng)[:, 0] == pytest.approx(expected, abs=1e-5)
    weights = rng.normal(size=(2, 2, 3)) * [[1, 1, 1], [0, 1, 0]]
    values, slopes = cones.adjoint(angles, slots, weights)
    assert values == pytest.approx(expected[:, 0], abs=1e-12)
    assert slopes == pytest.approx((expected[:, 1:6] - expected[:, 6:]) / 2 @ weights.mT, abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_variances_are_those_of_each_basis_sampled_once(seed):
    circuit, readout, angles, rng = random_case(seed)
    state = state_of(circuit, angles[0])

    def variance(part):
        return np.real(state.expectation_value(part @ part) - state.expectation_value(part) ** 2)

    weights = readout.coefficients.toarray()
    expected = [
        sum(variance(SparsePauliOp(readout.paulis[own], column[own])) for own in readout.members)
        for column in weights.T
    ]
    found = ConeSimulator(circuit, readout).shifted(angles[:1], NO_SLOTS, 50, 2, rng)
    assert found[0, 1, 0] * 100 == pytest.approx(expected, abs=1e-12)

    single = Observables(readout.operators[1:2])
    copies = np.arange(len(single.parts))[None]
    mean, found = ConeSimulator(circuit, single).by_basis(angles[:1], 10**14, copies, rng)[0, :, :, 0]
    parts = single.parts[1:]
    assert mean == pytest.approx([0, *(state.expectation_value(part).real for part in parts)], abs=1e-5)
    assert found * 1e14 * copies[0] == pytest.approx([0, *map(variance, parts)], abs=1e-12)
    assert found[0] == 0


def test_outputs_covary_as_under_real_shots():
    circuit, operator, rng = lowered(chain(9, 1, "cx")), ising(9), np.random.default_rng(0)
    readout = Observables([*operator, operator])
    angles = np.tile(rng.uniform(0, 2, len(circuit.expressions)), (20_000, 1))
    real, normal = (
        engine(circuit, readout, sampled=True).shifted(angles, NO_SLOTS, 8, 1, rng)[:, :, 0]
        for engine in (Simulator, ConeSimulator)
    )
    assert normal[:, 0, :-1].sum(axis=1) == pytest.approx(normal[:, 0, -1], abs=1e-9)
    assert np.abs(np.corrcoef(real[:, 0, :-1].T) - np.eye(17)).max() > 0.4
    assert np.corrcoef(normal[:, 0].T) == pytest.approx(np.corrcoef(real[:, 0].T), abs=0.04)
    assert normal[:, 0].var(axis=0) == pytest.approx(real[:, 0].var(axis=0), rel=0.1)
    assert normal[0, 1] == pytest.approx(real[:, 1].mean(axis=0), rel=0.1)


def test_a_hundred_qubits_agree_with_matrix_product_states():
    circuit, operator, rng = chain(100, 2, "cx"), ising(100), np.random.default_rng(0)
    x = rng.uniform(0, 6, circuit.num_parameters)
    aer = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
    expected = aer.run([(circuit, operator, x)]).result()[0].data.evs
    angles = [[x[slot.index] for slot in lowered(circuit).expressions]]
    found = simulator_for(lowered(circuit), Observables([operator])).shifted(angles, NO_SLOTS, 0, 1, rng)
    assert found[0, 0, 0, 0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("bound", [False, True])
def test_routed_qaoa_on_a_ring_has_its_closed_form(bound):
    ring = SparsePauliOp.from_sparse_list([("ZZ", [q, (q + 1) % 50], 1) for q in range(50)], 50)
    circuit, beta, gamma = qaoa_ansatz(ring), 0.3, 0.45
    device = {"basis_gates": ["cz", "sx", "rz", "x"], "coupling_map": CouplingMap.from_heavy_hex(5)}
    circuit = circuit.assign_parameters([beta, gamma]) if bound else circuit
    circuit = transpile(circuit, **device, seed_transpiler=0)
    values = dict(zip(circuit.parameters, [beta, gamma], strict=False))
    angles = [[float(angle.bind_all(values)) for angle in lowered(circuit).expressions]]
    cones = simulator_for(lowered(circuit), Observables([ring.apply_layout(circuit.layout)]))
    found = cones.shifted(angles, NO_SLOTS, 0, 1, np.random.default_rng())
    assert found[0, 0, 0, 0] == pytest.approx(25 * np.sin(4 * beta) * np.sin(4 * gamma), abs=1e-9)


@pytest.mark.parametrize(
    ("width", "layers", "options", "kind"),
    [
        (12, 1, {}, Simulator),
        (16, 2, {}, ConeSimulator),
        (16, 2, {"sampled": True}, ConeSimulator),
        (14, 8, {}, Simulator),
        (14, 1, {"sampled": True, "keep_best": True}, Simulator),
    ],
)
def test_cones_are_chosen_where_they_are_clearly_cheaper(width, layers, options, kind):
    assert type(simulator_for(lowered(chain(width, layers)), Observables([ising(width)]), **options)) is kind


@pytest.mark.parametrize(
    ("circuit", "readout", "options", "reason"),
    [
        (
            efficient_su2(100, reps=1),
            Observables([ising(100)]),
            {},
            r"term ZZ on the qubits \[0, 1\].*pairwise",
        ),
        (chain(100), Observables([SparsePauliOp("Z" * 100)]), {}, "on the 100 qubits from 0 to 99"),
        (chain(100, 9), Observables([ising(100)]), {"sampled": True}, "most that shots allow.*ZZ.*20 qubits"),
        (chain(100), Observables([ising(100)[:99]]), {"keep_best": True}, "best measurement"),
        (chain(100), Classes(range(100), lambda bits: bits.bit_count() % 2, 2), {}, "class probabilities"),
    ],
)
def test_a_refusal_gives_the_reason_and_the_way_out(circuit, readout, options, reason):
    with pytest.raises(ValueError, match=f"matrix_product_state.*{reason}"):
        simulator_for(lowered(circuit), readout, **options)


def test_pieces_on_an_executor_give_the_same_values():
    circuit, readout, _, rng = random_case(0)
    angles, weights = rng.uniform(0, 6, (9, len(circuit.expressions))), rng.normal(size=(9, 1, 3))
    with ThreadPoolExecutor(2) as pool:
        alone, shared = ConeSimulator(circuit, readout), ConeSimulator(circuit, readout, executor=pool)
        assert np.array_equal(*(e.shifted(angles, [0], 0, 1, rng) for e in (alone, shared)))
        assert np.array_equal(*(e.adjoint(angles, [0], weights)[1] for e in (alone, shared)))
        assert len(np.unique(shared.shifted(angles[[0] * 9], NO_SLOTS, 9, 1, rng)[:, 0, 0, 0])) == 9


@pytest.mark.parametrize("shots", [0, 10])
def test_a_constant_and_no_rows(shots):
    circuit, rng = lowered(chain(3)), np.random.default_rng(0)
    constant = ConeSimulator(circuit, Observables([SparsePauliOp("III", 2)]))
    assert constant.shifted(np.ones((1, 18)), [1], shots, 1, rng).ravel().tolist() == [2, 2, 2, 0, 0, 0]
    cones = ConeSimulator(circuit, Observables([ising(3)]))
    assert cones.shifted(np.ones((0, 18)), [1], shots, 1, rng).shape == (0, 2, 3, 1)
    with pytest.raises(ValueError, match="Give"):
        cones.shifted(np.ones((1, 17)), [1], shots, 1, rng)
