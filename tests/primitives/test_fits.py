import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp

from qiskit_wsbd import WSBD, Energy
from qiskit_wsbd.primitives import Estimator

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
