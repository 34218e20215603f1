"""Group Pauli terms that commute qubit by qubit, in memory linear in their number.

Qiskit colours the graph of all clashing pairs, greedily and from the highest degree down. The same groups
follow without the graph, since a term clashes with a member of a group only if it clashes with the group's
basis. So counts of circuits agree with what Estimators run.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from qiskit.quantum_info import PauliList

# Letters are x + 2·z.
LETTERS = np.array([1, 2, 3], np.uint8)
# From a letter's position in X₀, Z₀, Y₀, X₁, …, the steps to the two other letters on its qubit.
_OTHERS = (1, 2), (-1, 1), (-2, -1)


def qubit_wise_groups(paulis: PauliList) -> list[np.ndarray]:
    """The indices of the terms in each group of `paulis.group_qubit_wise_commuting()`."""
    letters = letters_of(paulis)
    order = np.argsort(-_degrees(letters), kind="stable")
    home = first_fit(letters[order])
    return np.split(order[np.argsort(home, kind="stable")], np.cumsum(np.bincount(home)))[:-1]


def letters_of(paulis: PauliList) -> np.ndarray:
    """Each term's letter on each qubit, or 0 for I."""
    return paulis.x + np.uint8(2) * paulis.z


def clashing(letters: np.ndarray) -> np.ndarray:
    """For each qubit and each of `LETTERS`, the terms with another letter there, as bits in words."""
    padded = np.pad(letters.T, ((0, 0), (0, -len(letters) % 64)))
    bits = np.stack([np.packbits((padded != 0) & (padded != letter), axis=1) for letter in LETTERS], axis=1)
    return np.ascontiguousarray(bits).view(np.uint64)


def first_fit(letters: np.ndarray) -> np.ndarray:
    """Put each term in the first basis that can take it, and return the number of that basis."""
    # Sets are bit masks: here, of the bases that read a qubit in another letter than this one.
    clashes = [0] * (3 * letters.shape[1])
    home = np.empty(len(letters), int)
    for term, support in enumerate(_supports(letters)):
        taken = 0
        for place in support:
            taken |= clashes[place]
        first_free = ~taken & (taken + 1)
        home[term] = first_free.bit_length() - 1
        for place in support:
            for step in _OTHERS[place % 3]:
                clashes[place + step] |= first_free
    return home


def _degrees(letters: np.ndarray) -> np.ndarray:
    """How many terms each term clashes with."""
    clashes = np.concatenate(clashing(letters))
    counts = (np.bitwise_count(np.bitwise_or.reduce(clashes[own])).sum() for own in _supports(letters))
    return np.fromiter(counts, int, len(letters))


def _supports(letters: np.ndarray) -> Iterator[list[int]]:
    """Each term's letters, by position in X₀, Z₀, Y₀, X₁, …."""
    terms, qubits = np.nonzero(letters)
    places = (3 * qubits + letters[terms, qubits] - 1).tolist()
    return (places[a:b] for a, b in pairwise(np.searchsorted(terms, np.arange(len(letters) + 1)).tolist()))
