"""Turn a readout into the arrays from which the kernel reads outputs off a final state.

Outcomes that give the same outputs are merged into one *level* before any shot is drawn: the 2**n
outcomes of an Ising chain's ZZ terms are only n levels. Packs whose eight outcomes have the same levels
share a *pattern*, so that their probabilities can be added up as vectors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PauliList

from ..circuits.readout import Classes, Observables, walsh
from .program import TERM, Frame, Program, Writer, quaternion

# Terms that commute qubit by qubit, and their coefficients as (terms, outputs).
Basis = tuple[PauliList, np.ndarray]

_TO_Z = {
    False: quaternion((np.array([[1, 1], [1, -1]], complex) / np.sqrt(2)).tobytes()),
    True: quaternion((np.array([[1, -1j], [1, 1j]]) / np.sqrt(2)).tobytes()),
}


class Reading(NamedTuple):
    """Either exact sums of Paulis, one for each output, or measurements in some bases.

    Attributes:
        size: The number of outputs.
        terms: The `TERM`s of all sums.
        sums: Where each sum's terms start, and the last one's stop.
        turns: The passes that lead to the bases.
        bases: (bases + 1, 3): where each basis starts in `turns`, in `levels` and in `values`.
        patterns: (bases, packs): each pack's row of `levels`, counted from the start of its basis.
        levels: (patterns, 8): each lane's level, counted from the start of its basis.
        values: (levels, outputs). Empty for classes, where the levels are the outputs.
    """

    size: int
    terms: np.ndarray
    sums: np.ndarray
    turns: Program
    bases: np.ndarray
    patterns: np.ndarray
    levels: np.ndarray
    values: np.ndarray


def exact_reading(readout: Observables, place: dict[int, int], frame: Frame) -> Reading:
    """Expectation values. `place` must hold each qubit on which a term has an X or Y."""
    qubits = list(place)
    sums = [
        frame.terms(op.paulis.x[:, qubits], op.paulis.z[:, qubits], op.coeffs, place.values())
        for op in readout.operators
    ]
    starts = np.cumsum([0, *map(len, sums)])
    return _measuring(readout.size, Writer(frame), [])._replace(terms=np.concatenate(sums), sums=starts)


def class_reading(readout: Classes, place: dict[int, int], frame: Frame) -> Reading:
    """Class probabilities. A qubit that is not in `place` reads 0."""
    width = len(frame.flip)
    masks = [0] * width  # the bits of an outcome that each bit of the state sets
    for bit, qubit in enumerate(readout.qubits):
        if qubit in place:
            masks[place[qubit]] |= 1 << bit
    tabled = len(readout.qubits) <= width
    outcomes = np.zeros(1, np.int64 if tabled else object)
    for mask in masks:
        outcomes = np.concatenate([outcomes, outcomes | mask])
    classes = readout.table[outcomes] if tabled else np.fromiter(map(readout.interpret, outcomes), np.int64)
    if (wrong := classes[(classes < 0) | (classes >= readout.size)]).size:
        raise ValueError(
            f"interpret returned {wrong[0]}. It must return a class from 0 to {readout.size - 1}."
        )
    return _measuring(readout.size, Writer(frame), [(0, classes, readout.size)])


def group_weights(readout: Observables) -> list[Basis]:
    """The readout's `groups`, each with its terms' coefficients in every output."""
    return [(readout.paulis[own], readout.coefficients[own].toarray()) for own in readout.members]


def sampled_reading(measured: Sequence[Basis], place: dict[int, int], frame: Frame, merge: bool) -> Reading:
    """Measurements in some bases. Without `merge`, each outcome is the level with its own number."""
    size = measured[0][1].shape[1]
    qubits, bits = list(place), 1 << np.array(list(place.values()), np.int64)
    outcomes = np.arange(1 << len(frame.flip))
    writer, bases, tables = Writer(frame), [], []
    for group, weights in measured:
        x, z = group.x.any(axis=0), group.z.any(axis=0).tolist()
        for qubit in np.flatnonzero(x).tolist():
            writer.turn(place[qubit], -1, _TO_Z[z[qubit]])
        writer.flush(place.values())
        by_mask = np.zeros((len(outcomes), size))
        np.add.at(by_mask, (group.x | group.z)[:, qubits] @ bits, weights)
        values = walsh(by_mask.T)
        first = levels = outcomes
        if merge:  # equal sums can differ in their last bits, which should not keep them apart
            first, levels = distinct([np.round(row / (np.abs(row).max() or 1), 13) for row in values])
        bases.append((len(writer.passes), levels, len(first)))
        tables.append(values.T[first])
    return _measuring(size, writer, bases)._replace(values=np.ascontiguousarray(np.vstack(tables)))


def _measuring(size: int, writer: Writer, bases: Sequence[tuple[int, np.ndarray, int]]) -> Reading:
    """A basis is where its turns stop, the level of each outcome, and the number of levels."""
    starts = np.zeros((len(bases) + 1, 3), np.int64)
    patterns = np.empty((len(bases), 1 << len(writer.frame.flip) >> 3), np.int32)
    levels = [np.empty((0, 8), np.int32)]
    for basis, (stop, outcome_levels, count) in enumerate(bases):
        packs = outcome_levels.reshape(-1, 8)
        first, patterns[basis] = distinct(list(packs.T))
        levels.append(packs[first].astype(np.int32))
        starts[basis + 1] = stop, starts[basis, 1] + len(first), starts[basis, 2] + count
    no_sums = np.empty(0, TERM), np.zeros(1, np.int64)
    return Reading(size, *no_sums, writer.program(), starts, patterns, np.vstack(levels), np.empty((0, size)))


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One index for each distinct row of `columns`, and which of those each row equals."""
    order = np.lexsort(columns)
    new = np.zeros(len(order), bool)
    new[0] = True
    for column in columns:
        new[1:] |= np.diff(column[order]) != 0
    labels = np.empty(len(order), np.int64)
    labels[order] = np.cumsum(new) - 1
    return order[new], labels
