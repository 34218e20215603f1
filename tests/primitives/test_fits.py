import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_wsbd import WSBD, Energy
from qiskit_wsbd.primitives import Estimator, Sampler, aer
from tests.spies import Spy

ANSATZ = efficient_su2(3, reps=1)
HAMILTONIAN = SparsePauliOp(["ZZI", "IZZ", "XII", "IXI", "IIX"])
START = np.linspace(0.1, 1, ANSATZ.num_parameters)


@pytest.mark.parametrize(("precision", "shots"), [(0, None), (0.1, 100)])
def test_a_fit_on_the_estimator_sends_no_pub_and_equals_one_without_it(precision, shots, monkeypatch):
    monkeypatch.setattr(Estimator, "run", lambda *_: pytest.fail("A PUB was sent."))
    own, plain = (
        WSBD(maxiter=5, seed=1).minimize(energy, START)
        for energy in (
            Energy(ANSATZ, HAMILTONIAN, Estimator(default_precision=precision)),
            Energy(ANSATZ, HAMILTONIAN, shots=shots),
        )
    )
    assert (own.x == plain.x).all() and own.cost == plain.cost


def test_without_the_simulator_an_exact_fit_takes_the_same_steps_through_pubs():
    fast, slow = (
        WSBD(maxiter=5, seed=1, simulator=simulator).minimize(Energy(ANSATZ, HAMILTONIAN, Estimator()), START)
        for simulator in (True, False)
    )
    assert (fast.route, slow.route) == ("built-in simulator", "Estimator")
    assert slow.x == pytest.approx(fast.x, abs=1e-6) and slow.cost == fast.cost


def test_a_subclass_is_sent_its_pubs_and_pays_for_them():
    class Counting(Spy, Estimator):
        def run(self, pubs, **options):
            self.jobs.append(pubs)
            return super().run(pubs, **options)

    estimator = Counting(default_precision=1 / 16)
    first, again = (
        WSBD(maxiter=3, seed=1).minimize(Energy(ANSATZ, HAMILTONIAN, estimator), START) for _ in range(2)
    )
    assert len(estimator.jobs) == 2 * first.cost.jobs and first.cost.shots == 256 * first.cost.circuits
    assert (first.x == again.x).all()


def test_what_the_simulator_cannot_apply_is_trained_on_aer(monkeypatch):
    monkeypatch.setattr(aer, "SHOTS", 256)
    ansatz = QuantumCircuit(2, 1)
    ansatz.ry(Parameter("a"), 0)
    ansatz.measure(0, 0)
    ansatz.cx(0, 1)
    result = WSBD(maxiter=8, seed=1).minimize(Energy(ansatz, "ZI", Estimator()), [1.5])
    assert result.fun < -0.9 and result.cost.shots
    assert "cannot apply 'measure'" in result.notes[0] and "runs on Aer" in result.notes[0]


def test_a_classifier_trains_predicts_and_is_saved(tmp_path):
    features = np.random.default_rng(0).uniform(0.1, 1, (20, 4))
    labels = (features[:, 1] + features[:, 3] > features[:, 0] + features[:, 2]).astype(int)
    model = VQC(
        feature_map=raw_feature_vector(4),
        ansatz=real_amplitudes(2, reps=1),
        sampler=Sampler(seed=1),
        optimizer=WSBD(maxiter=40, seed=1),
        initial_point=np.full(4, 0.3),
    ).fit(features, labels)
    model.to_dill(str(tmp_path / "model"))
    assert model.fit_result.route == "built-in simulator"
    assert (
        VQC.from_dill(str(tmp_path / "model")).score(features, labels) == model.score(features, labels) > 0.7
    )


def test_a_hundred_qubits_and_hundreds_of_local_observables():
    circuit = efficient_su2(100, reps=1, entanglement="pairwise")
    terms = [(letters, [q, q + 1], 1) for letters in ("ZZ", "XY") for q in range(99)]
    observables = [SparsePauliOp.from_sparse_list([term], 100) for term in terms]
    point = np.random.default_rng(0).normal(size=circuit.num_parameters)
    exact, sampled = Estimator(seed=1).run([(circuit, observables, point, p) for p in (0, 0.01)]).result()
    peer = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
    (expected,) = peer.run([(circuit, observables[::20], point)]).result()
    assert exact.data.evs[::20] == pytest.approx(expected.data.evs, abs=1e-8)
    assert ((sampled.data.evs - exact.data.evs) / sampled.data.stds).std() == pytest.approx(1, abs=0.2)
