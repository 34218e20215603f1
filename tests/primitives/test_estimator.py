import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate, RXGate, UnitaryGate, efficient_su2, zz_feature_map
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import (
    DensityMatrix,
    SparseObservable,
    SparsePauliOp,
    Statevector,
    random_pauli_list,
    random_unitary,
)

from qiskit_wsbd.primitives import Estimator

CIRCUIT = zz_feature_map(3, reps=1).compose(efficient_su2(3, reps=1))
POINT = np.linspace(0.1, 2, CIRCUIT.num_parameters)


def operator(width, seed):
    paulis = random_pauli_list(width, 4, seed=seed, phase=False)
    return SparsePauliOp(paulis, np.random.default_rng(seed).normal(size=4))


def operators(shape, kinds=1000):
    array = np.empty(shape, object)
    for seed, index in enumerate(np.ndindex(shape)):
        array[index] = operator(3, seed % kinds)
    return array.tolist()


def run(pub, estimator=None, **options):
    return (estimator or Estimator(seed=1)).run([pub], **options).result()[0]


def assert_as_reference(pub, estimator=None, simulator="built-in"):
    found, expected = run(pub, estimator), run(pub, StatevectorEstimator())
    assert found.data.shape == found.data.stds.shape == expected.data.shape
    np.testing.assert_allclose(found.data.evs, expected.data.evs, atol=1e-12, rtol=0, strict=True)
    assert not found.data.stds.any() and found.metadata["simulator"] == simulator


@pytest.mark.parametrize(
    ("rows", "observables", "kinds"),
    [
        ((), (), 1),
        ((), (3,), 2),
        ((4,), (), 1),
        ((1,), (1, 1), 1),
        ((4,), (3, 1), 3),
        ((4, 1), (3,), 3),
        ((40,), (40,), 40),
        ((6,), (6,), 2),
        ((2, 1, 3), (2, 3), 5),
        ((2, 3, 1), (2, 1, 2), 4),
    ],
)
def test_rows_and_observables_broadcast_as_in_the_reference(rows, observables, kinds):
    values = np.random.default_rng(0).normal(size=(*rows, CIRCUIT.num_parameters))
    pub = CIRCUIT, operators(observables, kinds), values
    assert_as_reference(pub)
    if len(rows) > 1:
        sampled = run(pub, precision=0.01).data
        assert (np.abs(sampled.evs - run(pub).data.evs) < 5 * sampled.stds + 1e-12).all()


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_of_standard_gates(seed):
    assert_as_reference((random_circuit(4, 4, seed=seed), [operator(4, seed), "IIII"]))


def test_values_may_be_given_by_name_and_in_any_order():
    a, b = Parameter("a"), Parameter("b")
    circuit = QuantumCircuit(2, global_phase=Parameter("phase"))
    circuit.ry(a.sin() * b, 0)
    circuit.cry(b, 0, 1)
    assert_as_reference((circuit, "ZX", {("phase", "b"): [[0.0, 1.0], [1.0, 2.0]], a: [0.3, 0.4]}))


def test_an_empty_batch_gives_an_empty_result():
    assert run((CIRCUIT, "ZZZ", np.empty((0, CIRCUIT.num_parameters)))).data.evs.shape == (0,)
    assert len(Estimator().run([]).result()) == 0


def test_final_measurements_are_ignored_and_projectors_are_read():
    state, measured = Statevector(CIRCUIT.assign_parameters(POINT)), CIRCUIT.measure_all(inplace=False)
    found = run((measured, [SparseObservable("010"), "XXI"], POINT)).data.evs
    assert found == pytest.approx([state.probabilities()[2], state.expectation_value(SparsePauliOp("XXI"))])


def test_a_precision_takes_real_shots_whose_spread_the_stds_give():
    terms = SparsePauliOp(["ZII", "ZZI", "XXI", "III"], [10, 20, 5, 3])
    state = Statevector(CIRCUIT.assign_parameters(POINT))
    variance = sum(
        (state.expectation_value(part @ part) - state.expectation_value(part) ** 2).real
        for part in (terms[:2], terms[2])
    )
    found = run((CIRCUIT, terms, np.tile(POINT, (4000, 1))), precision=0.1)
    assert (found.metadata["shots"], found.metadata["target_precision"]) == (100, 0.1)
    assert found.data.evs.mean() == pytest.approx(state.expectation_value(terms).real, abs=0.15)
    assert found.data.evs.var() == pytest.approx(variance / 100, rel=0.1)
    assert (found.data.stds**2).mean() == pytest.approx(variance / 100, rel=0.01)


def test_precision_comes_from_the_pub_then_the_call_then_the_default():
    estimator, pub = Estimator(default_precision=0.5), (CIRCUIT, "ZZZ", POINT)
    results = estimator.run([(*pub, 0.0), pub], precision=0.1).result()
    assert [r.metadata["shots"] for r in (*results, run(pub, estimator))] == [0, 100, 4]


def test_a_seed_repeats_the_sequence_of_calls_and_no_single_call():
    def sequence(seed):
        estimator = Estimator(default_precision=0.01, seed=seed)
        return [float(run((CIRCUIT, operator(3, 0), POINT), estimator).data.evs) for _ in range(3)]

    assert sequence(5) == sequence(np.random.default_rng(5)) != sequence(6)
    assert len(set(sequence(5))) == 3


def test_a_hundred_qubits_with_few_in_use():
    circuit = QuantumCircuit(100)
    circuit.ry(0.3, 70)
    circuit.cx(70, 5)
    observable = SparsePauliOp.from_sparse_list([("XX", [5, 70], 1), ("Z", [9], 2), ("X", [8], 1)], 100)
    assert run((circuit, observable)).data.evs == pytest.approx(2 + np.sin(0.3))
    circuit.reset(5)
    on_aer = run((circuit, observable + SparsePauliOp.from_sparse_list([("Z", [70], 1)], 100)))
    assert (on_aer.data.evs, on_aer.metadata["simulator"]) == (pytest.approx(2 + np.cos(0.3)), "Aer")


def test_an_evolution_and_a_wide_unitary_go_to_aer_with_the_reference_s_answers():
    t = Parameter("t")
    circuit = QuantumCircuit(2)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["IX", "XZ"]), t), [0, 1])
    circuit.cry(t, 0, 1)
    circuit.iswap(0, 1)
    assert_as_reference((circuit, [["ZI"], ["YX"]], [[0.7], [1.1]]), simulator="Aer")
    wide = QuantumCircuit(7)
    wide.append(UnitaryGate(random_unitary(128, seed=0)), range(7))
    assert_as_reference((wide, operator(7, 0)), simulator="Aer")


@pytest.mark.parametrize("precision", [0, 0.02])
def test_a_dynamic_circuit_is_sampled_and_says_so(precision):
    circuit = QuantumCircuit(2, 1)
    circuit.ry(1.0, 0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.sx(1)
    found = run((circuit, ["ZI", "YI", "XI", "IX"]), precision=precision)
    one = np.sin(0.5) ** 2
    assert (np.abs(found.data.evs - [1 - one, -one, 0, 0]) < 4 * found.data.stds).all()
    assert found.data.stds[2] == pytest.approx(precision or 1 / 64, rel=0.01)
    assert "cannot apply control flow" in found.metadata["reason"]


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="NaN or infinite"):
        run((CIRCUIT, "ZZZ", POINT * np.nan))
    with pytest.raises(ValueError, match="NaN or infinite"):
        run((QuantumCircuit(1).compose(RXGate(np.inf)), "Z"))
    with pytest.raises(ValueError, match="projects on 40 qubits"):
        run((QuantumCircuit(40), SparseObservable("0" * 40)))
    with pytest.raises(ValueError, match="precision=1e-12"):
        run((CIRCUIT, "ZZZ", POINT), precision=1e-12)
    with pytest.raises(ValueError, match="default_precision"):
        Estimator(default_precision=-1)
    with pytest.raises(TypeError, match="backend"):
        Estimator("ibm_fez")


def test_a_reset_may_meet_gates_that_aer_s_density_matrix_lacks():
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.crx(1.0, 0, 1)
    circuit.reset(0)
    circuit.cswap(1, 0, 2)
    circuit.cry(0.7, 1, 2)
    expected = DensityMatrix(circuit).expectation_value(SparsePauliOp("ZZZ")).real
    assert Estimator().run([(circuit, "ZZZ")]).result()[0].data.evs == pytest.approx(expected)
