"""Split an operator among measurement bases, so that shots shared by the parts' norms give less variance.

With uncorrelated terms, that variance is (Σ norms)² ÷ shots. Bases are found by sorted insertion (Crawford et
al., Quantum 5, 385), and a term that several of them can measure is split among them in proportion to their
shots (iterative measurement allocation: Yen, Ganeshram and Izmaylov, npj Quantum Inf. 9, 14).
"""

from __future__ import annotations

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.sparse import csc_array

from .grouping import clashing, first_fit, letters_of

_ITERATIONS = 30
# A basis with a smaller share of the shots is not worth a circuit, unless a term has no other.
_LEAST_SHARE = 1e-4
# To keep memory linear, terms are cut into this many pieces in all, or each into this many if that is more.
_MOST_PIECES, _LEAST_WAYS = 1 << 20, 8
_Z = 2


def split_among_bases(operator: SparsePauliOp) -> list[SparsePauliOp]:
    """Parts that add up to `operator` less its constant. The terms of each commute qubit by qubit.

    The diagonal terms are a part of their own. They are large, but near a basis state such as Hartree-Fock
    they hardly vary, so their basis needs far fewer shots than its norm suggests.
    """
    x, z = operator.paulis.x.any(axis=1), operator.paulis.z.any(axis=1)
    parts = [operator[np.flatnonzero(z & ~x)]] if (z & ~x).any() else []
    if not x.any():
        return parts
    terms = operator[np.flatnonzero(x)]
    terms = terms[np.argsort(-np.abs(terms.coeffs), kind="stable")]
    measures, home = _bases(letters_of(terms.paulis))
    # The floors keep a term that is tiny beside the rest from underflowing to 0 ÷ 0.
    squares = (np.abs(terms.coeffs) / (np.abs(terms.coeffs).max() or 1)) ** 2 + 1e-100
    shares = np.sqrt(np.bincount(home, squares))
    for _ in range(_ITERATIONS):  # each share becomes its part's norm
        shares *= np.sqrt((squares / (measures @ shares) ** 2) @ measures)
    kept = shares >= _LEAST_SHARE * shares.sum()
    kept[home[measures @ kept.astype(float) == 0]] = True
    shares = np.where(kept, np.maximum(shares, 1e-100), 0)
    per_share = terms.coeffs / (measures @ shares)
    for basis in np.flatnonzero(kept):
        own = measures.indices[measures.indptr[basis] : measures.indptr[basis + 1]]
        parts.append(SparsePauliOp(terms.paulis[own], per_share[own] * shares[basis]))
    return parts


def _bases(letters: np.ndarray) -> tuple[csc_array, np.ndarray]:
    """Put each term in the first basis that can take it.

    Returns (terms, bases), 1 where the basis measures the term once its free qubits are read in Z; and the
    basis in which each term was put.
    """
    home = first_fit(letters)
    bases = np.zeros((home.max() + 1, letters.shape[1]), np.uint8)
    terms, qubits = np.nonzero(letters)
    bases[home[terms], qubits] = letters[terms, qubits]
    bases[bases == 0] = _Z
    clashes, qubits, columns = clashing(letters), np.arange(letters.shape[1]), []
    room = np.full(len(letters), max(_LEAST_WAYS, _MOST_PIECES // len(letters)))
    for basis in bases:
        fits = ~np.bitwise_or.reduce(clashes[qubits, basis - 1])
        own = np.flatnonzero(np.unpackbits(fits.view(np.uint8), count=len(letters)).view(bool))
        columns.append(own[room[own] > 0])  # no basis before a term's home measures it
        room[own] -= 1
    starts = np.cumsum([0, *map(len, columns)])
    return csc_array((np.ones(starts[-1]), np.concatenate(columns), starts), (len(letters), len(bases))), home
