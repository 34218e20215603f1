import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector
from scipy.stats import chisquare

from qiskit_wsbd.primitives import Sampler


def run(pub, **options):
    return Sampler(seed=1).run([pub], **options).result()[0]


@pytest.mark.parametrize("reset", [False, True])
def test_counts_follow_each_row_s_probabilities(reset):
    ansatz = efficient_su2(3, reps=1)
    circuit = QuantumCircuit(3)
    if reset:
        circuit.h(0)
        circuit.reset(0)
    circuit.compose(ansatz, inplace=True)
    circuit.measure_all()
    values = np.random.default_rng(0).normal(size=(2, 2, ansatz.num_parameters))
    found = run((circuit, values), shots=3000)
    assert found.metadata["simulator"] == ("Aer" if reset else "built-in")
    assert (found.data.meas.shape, found.data.meas.num_shots, found.metadata["shots"]) == ((2, 2), 3000, 3000)
    for index in np.ndindex(2, 2):
        outcomes = found.data.meas.array[index][:, 0]
        expected = Statevector(ansatz.assign_parameters(values[index])).probabilities()
        assert chisquare(np.bincount(outcomes, minlength=8), 3000 * expected).pvalue > 1e-3
        assert abs(np.corrcoef(outcomes, np.arange(3000))[0, 1]) < 0.08  # shots come in no order


@pytest.mark.parametrize("seed", range(8))
def test_registers_are_laid_out_as_in_the_reference(seed):
    rng = np.random.default_rng(seed)
    registers = [
        ClassicalRegister(size, name) for size, name in [(rng.integers(1, 12), "a"), (9, "b"), (1, "c")]
    ]
    circuit = QuantumCircuit(QuantumRegister(9), *registers)
    circuit.x(rng.choice(9, 6, replace=False).tolist())
    for bit in circuit.clbits:
        if rng.random() < 0.8 or seed < 2:
            circuit.measure(int(rng.integers(9)), bit)
    expected = StatevectorSampler().run([circuit], shots=3).result()[0].data
    assert dict(run(circuit, shots=3).data.items()) == dict(expected.items())


def test_registers_come_from_the_same_shots():
    circuit = QuantumCircuit(QuantumRegister(2), ClassicalRegister(1, "a"), ClassicalRegister(1, "b"))
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.measure([0, 1], [0, 1])
    assert set(run(circuit).join_data().get_counts()) == {"00", "11"}


@pytest.mark.parametrize(("entangled", "simulator"), [(3, "built-in"), (60, "Aer")])
def test_a_wide_register(entangled, simulator):
    circuit = QuantumCircuit(100)
    circuit.h(30)
    circuit.cx(30, range(31, 30 + entangled))
    circuit.measure_all()
    found = run(circuit, shots=50)
    assert set(found.data.meas.get_int_counts()) == {0, (2**entangled - 1) << 30}
    assert found.metadata["simulator"] == simulator


def test_dynamic_circuits_go_to_aer():
    circuit = QuantumCircuit(2, 2)
    circuit.x(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.cry(Parameter("a"), 0, 1)
    circuit.measure(1, 1)
    found = run((circuit, [[0], [np.pi]]), shots=10).data.c
    assert [found.get_counts(row) for row in range(2)] == [{"01": 10}, {"11": 10}]


def test_circuits_that_measure_nothing():
    assert run(QuantumCircuit(2, 9), shots=4).data.c.get_counts() == {"0" * 9: 4}
    assert run(QuantumCircuit(2).measure_all(inplace=False), shots=4).data.meas.get_counts() == {"00": 4}
    with pytest.warns(UserWarning, match="no classical register"):
        assert not run(QuantumCircuit(1)).data.keys()


def test_an_empty_batch_gives_an_empty_result():
    circuit = efficient_su2(2, reps=0).measure_all(inplace=False)
    assert run((circuit, np.empty((0, 4))), shots=5).data.meas.array.shape == (0, 5, 1)


def test_shots_come_from_the_pub_then_the_call_then_the_default():
    circuit, sampler = QuantumCircuit(1, 1, metadata={"tag": 1}), Sampler(default_shots=7)
    results = *sampler.run([(circuit, None, 3), circuit], shots=5).result(), *sampler.run([circuit]).result()
    assert [result.data.c.num_shots for result in results] == [3, 5, 7]
    assert results[0].metadata["circuit_metadata"] == {"tag": 1}


def test_a_seed_repeats_a_run_and_equal_rows_still_differ():
    circuit = efficient_su2(2, reps=0).measure_all(inplace=False)
    first, second = (run((circuit, np.ones((2, 4)))).data.meas for _ in range(2))
    assert first == second and first[0] != first[1]


def test_an_idle_qubit_overwrites_an_earlier_measurement():
    circuit = QuantumCircuit(2, 1)
    circuit.x(0)
    circuit.measure([0, 1], [0, 0])
    assert Sampler().run([circuit], shots=8).result()[0].data.c.get_counts() == {"0": 8}
