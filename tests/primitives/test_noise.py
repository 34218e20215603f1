import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from scipy.stats import chisquare

from qiskit_wsbd import WSBD, Budget, Energy
from qiskit_wsbd.primitives import Estimator, Sampler, aer, limits
from qiskit_wsbd.runners.ibm.prices import backend_prices
from qiskit_wsbd.simulator.density import plan

BACKEND = FakeManilaV2()
MANAGER = generate_preset_pass_manager(1, BACKEND, initial_layout=[1, 2, 3], seed_transpiler=1)
ANSATZ = efficient_su2(3, reps=1)
ISA = MANAGER.run(ANSATZ)
HAMILTONIAN = SparsePauliOp(["ZZI", "IZZ", "XII", "IYX"], [1, -1, 2, 0.5])
LAID_OUT = HAMILTONIAN.apply_layout(ISA.layout)
POINT = np.linspace(0.1, 1, ANSATZ.num_parameters)


@pytest.fixture
def too_wide(monkeypatch):
    """The simulator has room for no circuit."""
    monkeypatch.setattr(plan, "_MOST_PACKS", 0)


def recorded(circuit):
    """The probabilities of what is recorded for all qubits, from Aer's density matrix."""
    circuit = circuit.copy()
    circuit.save_probabilities()
    simulator = AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(BACKEND))
    probabilities = simulator.run(circuit).result().data()["probabilities"]
    confusion = np.eye(1)
    for qubit in range(5):
        flip = BACKEND.target["measure"][qubit,].error
        confusion = np.kron([[1 - flip, flip], [flip, 1 - flip]], confusion)
    return confusion @ probabilities


@pytest.fixture(scope="module")
def expected():
    return recorded(ISA.assign_parameters(POINT))


def test_exact_values_are_aer_s_with_readout_error(expected):
    (found,) = Estimator(BACKEND).run([(ISA, ["IIZZI", "ZIIII"], POINT)]).result()
    signs = [np.diag(SparsePauliOp(label).to_matrix()).real for label in ("IIZZI", "ZIIII")]
    assert found.data.evs == pytest.approx(signs @ expected, abs=1e-9)


@pytest.mark.parametrize("simulator", ["built-in", "Aer"])
def test_samples_of_used_and_idle_qubits(simulator, expected, request):
    if simulator == "Aer":
        request.getfixturevalue("too_wide")
    (found,) = Sampler(BACKEND, seed=1).run([(ISA.measure_all(inplace=False), POINT)], shots=40_000).result()
    counts = np.bincount(found.data.meas.array[:, 0], minlength=32)
    assert chisquare(counts, 40_000 * expected).pvalue > 1e-3
    assert found.metadata["simulator"] == simulator


def test_a_wider_circuit_gets_the_same_answer_from_aer_and_says_so(request, caplog, monkeypatch):
    (exact,) = Estimator(BACKEND).run([(ISA, LAID_OUT, POINT)]).result()
    request.getfixturevalue("too_wide")
    monkeypatch.setattr(aer, "SHOTS", 30_000)
    (found,) = Estimator(BACKEND, seed=1).run([(ISA, LAID_OUT, POINT)]).result()
    assert abs(found.data.evs - exact.data.evs) < 3 * found.data.stds < 0.05
    assert (found.metadata["simulator"], found.metadata["shots"]) == ("Aer", 30_000)
    assert found.metadata["reason"] in caplog.text


def test_a_fit_that_is_too_wide_takes_shots_on_aer_and_says_so(too_wide, monkeypatch):
    monkeypatch.setattr(aer, "SHOTS", 256)
    ansatz = ANSATZ.assign_parameters(dict(zip(ANSATZ.parameters[1:], POINT, strict=False)))
    energy = Energy(ansatz, HAMILTONIAN[:2], Estimator(BACKEND), pass_manager=MANAGER)
    result = WSBD(budget=Budget(circuits=10), seed=1).minimize(energy, [1.0])
    assert "runs on Aer" in result.notes[0] and result.cost.shots == 256 * result.cost.circuits
    monkeypatch.setattr(limits, "_NOISY_QUBITS", 2)
    with pytest.raises(ValueError, match="3 qubits are also more than the 2"):
        WSBD(maxiter=1).minimize(energy, [1.0])


def test_a_circuit_must_be_transpiled():
    dynamic = QuantumCircuit(1, 1)
    with dynamic.if_test((0, 0)):
        dynamic.h(0)
    for call in (
        lambda: Estimator(BACKEND).run([(ANSATZ, HAMILTONIAN, POINT)]),
        lambda: Sampler(BACKEND).run([dynamic]),
        lambda: WSBD().minimize(Energy(ANSATZ, HAMILTONIAN, Estimator(BACKEND)), POINT),
    ):
        with pytest.raises(ValueError, match="Transpile it for that backend"):
            call()


def test_an_energy_s_shots_have_the_distribution_of_direct_calls():
    estimator, points = Estimator(BACKEND, seed=1), np.tile(POINT, (4000, 1))
    exact, direct = (r.data for r in estimator.run([(ISA, LAID_OUT, points, p) for p in (0, 1 / 8)]).result())
    energy = Energy(ANSATZ, HAMILTONIAN, estimator, pass_manager=MANAGER, shots=64, seed=2)
    for values in (direct.evs, energy(points)):
        assert values.mean() == pytest.approx(exact.evs[0], abs=0.02)
        assert values.var() == pytest.approx((direct.stds**2).mean(), rel=0.08)
    assert abs(exact.evs[0] - Energy(ANSATZ, HAMILTONIAN)(POINT)) > 0.01


@pytest.mark.parametrize("simulator", [True, False])
def test_a_real_device_lends_its_noise_and_prices_and_gets_no_job(device, simulator):
    device.configuration().default_rep_delay = 1e-3
    energy = Energy(ANSATZ, HAMILTONIAN, Estimator(device), pass_manager=MANAGER, shots=256)
    result = WSBD(simulator=simulator, maxiter=3, seed=1).minimize(energy, POINT)
    cost, shot = result.cost, backend_prices(device, ISA).shot
    assert shot > 1e-3 and cost.qpu_seconds == pytest.approx(2 * cost.jobs + shot * cost.shots)
    assert result.route == ("built-in simulator" if simulator else "Estimator")
    assert not energy.problem.billed and not device.api.jobs


def test_a_black_box_on_a_real_device_s_noise_needs_no_limit(device):
    estimator, circuit = Estimator(device), MANAGER.run(efficient_su2(3, ["ry"], [], reps=0))
    result = WSBD(seed=1).minimize(
        lambda x: estimator.run([(circuit, "IIIZI", x)]).result()[0].data.evs, POINT[:3]
    )
    assert -1 < result.fun < -0.9 and result.cost.jobs and not device.api.jobs


def test_a_pickle_holds_a_device_s_calibration_and_not_its_account(device):
    packed = pickle.dumps(original := Estimator(device))
    assert b"ibm_quantum_platform" not in packed and b"qiskit_wsbd.primitives." not in packed
    loaded, pub = pickle.loads(packed), (ISA, LAID_OUT, POINT)
    assert loaded.run([pub]).result()[0].data.evs == original.run([pub]).result()[0].data.evs
    assert backend_prices(loaded.backend, ISA) == backend_prices(device, ISA)
