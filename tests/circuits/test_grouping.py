import tracemalloc

import numpy as np
import pytest
from qiskit.quantum_info import PauliList, SparsePauliOp

from qiskit_wsbd.circuits.grouping import qubit_wise_groups
from qiskit_wsbd.circuits.readout import Observables


def random_paulis(terms, width, density, seed=0):
    return PauliList.from_symplectic(*(np.random.default_rng(seed).random((2, terms, width)) < density))


@pytest.mark.parametrize(
    ("terms", "width", "density"), [(1, 1, 0), (40, 2, 0.5), (64, 70, 0.02), (300, 8, 0.3), (200, 5, 0.1)]
)
def test_groups_are_qiskits_in_its_order(terms, width, density):
    paulis = random_paulis(terms, width, density)
    assert [paulis[group] for group in qubit_wise_groups(paulis)] == paulis.group_qubit_wise_commuting()


def test_coefficients_and_constants_rebuild_the_operators():
    rng = np.random.default_rng(1)
    operators = [SparsePauliOp(random_paulis(9, 2, 0.4, seed), rng.normal(size=9)) for seed in range(3)]
    readout = Observables([*operators, SparsePauliOp("II", 2.0)])
    rebuilt = np.einsum("to,tab->oab", readout.coefficients.toarray(), readout.paulis.to_matrix(array=True))
    rebuilt += readout.constants[:, None, None] * np.eye(4)
    np.testing.assert_allclose(rebuilt, [*(op.to_matrix() for op in operators), 2 * np.eye(4)], atol=1e-14)


def test_grouping_takes_memory_linear_in_the_terms():
    readout = Observables([SparsePauliOp(random_paulis(3000, 10, 0.3))])
    tracemalloc.start()
    assert sum(map(len, readout.members)) == len(readout.paulis)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(readout.paulis)


def test_a_wide_heisenberg_chain_takes_three_bases():
    terms = [(pair, [q, q + 1], 1.0) for q in range(299) for pair in ("XX", "YY", "ZZ")]
    readout = Observables([SparsePauliOp.from_sparse_list(terms, 300)])
    assert readout.bases == len(readout.parts) == 3
