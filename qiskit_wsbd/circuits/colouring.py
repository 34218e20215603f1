"""Read each derivative from the terms in its light cone alone, so that shifts can share a circuit.

A term outside a gate's cone adds nothing to that gate's derivative but shot noise. So gates that reach no
common term can be shifted at once, as the columns of a sparse Jacobian are (Curtis, Powell and Reid, 1974).
Those of one *colour* are, and a shallow circuit needs no more colours as it gets wider.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import rustworkx
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array, triu

from .angles import AngleMap
from .cones import has_cones, reach
from .lowering import LoweredCircuit, qubits_of
from .readout import Observables, Readout

# Sharing gives up unequal shots among parameters and bases, so it has to save at least this factor.
_LEAST_SHARING = 2
# On fewer qubits it seldom does, and the analysis would be a good part of a fit's time.
_LEAST_QUBITS = 10
# Without sharing, each part is only one more observable to send and to read.
_PARTS = 16
# They are not worth it unless this share of the variance goes, for the mean gate.
_LEAST_SAVING = 0.2


@dataclass(frozen=True, eq=False)
class Cones:
    """A readout in parts, and the parts that each slot, or each weight, can change.

    Attributes:
        parts: Each output is the sum of some of these.
        outputs: The output that each part belongs to, ascending.
        reached: (slots or weights, parts).
        colours: The colour of each slot or weight, if shifts share circuits.
    """

    parts: Observables
    outputs: np.ndarray
    reached: csr_array
    colours: np.ndarray | None = None

    def of_weights(self, angles: AngleMap) -> Cones:
        """The same for whole weights, from that for slots."""
        alive = np.diff(self.reached.indptr)[angles.link_slot] > 0
        weights, slots = angles.link_weight[alive], angles.link_slot[alive]
        links = csr_array((alive[alive], (weights, slots)), shape=(angles.size, self.reached.shape[0]))
        reached = links @ self.reached
        if self.colours is None:
            return replace(self, reached=reached)
        colours = np.zeros(angles.size, int)
        colours[weights] = self.colours[slots]
        plain = len(set(weights)) == len(set(slots)) == len(slots)
        return replace(self, reached=reached, colours=colours if plain else _coloured(reached))

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        """For each of the `chosen` slots or weights, the number of the row that shifts it."""
        if self.colours is None:
            return np.arange(len(chosen))
        return np.unique(self.colours[chosen], return_inverse=True)[1]

    def count(self, chosen: np.ndarray) -> int:
        """How many rows those are."""
        return int(self.rows(chosen).max(initial=-1)) + 1

    @cached_property
    def neighbours(self) -> csr_array:
        """Which slots or weights reach a common term."""
        return self.reached @ self.reached.T


def is_wide(circuit: LoweredCircuit) -> bool:
    """Whether it is worth asking if its shifts can share circuits."""
    return len(qubits_of(circuit.gates)) >= _LEAST_QUBITS


def light_cones(circuit: LoweredCircuit, readout: Readout, trained: np.ndarray) -> Cones | None:
    """The cones of the slots, given those that hold weights. None if nearly all reach nearly everything."""
    if not isinstance(readout, Observables) or len(readout.paulis) < 2:
        return None
    operators, wide = readout.operators, is_wide(circuit)
    if (readout.size > 1 and not wide) or not has_cones(circuit, len(readout.paulis)):
        return None
    terms = SparsePauliOp(
        PauliList.from_symplectic(*(np.vstack([getattr(op.paulis, b) for op in operators]) for b in "zx")),
        np.concatenate([op.coeffs for op in operators]),
    )
    outputs = np.repeat(np.arange(readout.size), [len(op) for op in operators])
    reached = reach(circuit, terms.paulis)
    colours = _colours_of_slots(reached.T.tocsr(), trained) if wide else None
    if colours is not None:
        alike: dict[tuple[int, bytes], list[int]] = {}
        for term, slots in enumerate(np.split(reached.sorted_indices().indices, reached.indptr[1:-1])):
            alike.setdefault((outputs[term], slots.tobytes()), []).append(term)
        groups = list(map(np.array, alike.values()))
    elif readout.size == 1:
        groups = _neighbourhoods(terms)
    else:
        return None
    members = np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))
    by_part = (reached.T @ csr_array((np.ones(len(terms), bool), members))).tocsr()
    if colours is None:
        acting = np.abs(terms.coeffs) ** 2 * (terms.paulis.x | terms.paulis.z).any(axis=1)
        kept = (by_part @ np.array([acting[group].sum() for group in groups])).sum()
        if kept >= (1 - _LEAST_SAVING) * np.count_nonzero(np.diff(by_part.indptr)) * acting.sum():
            return None
    parts = Observables([terms[group] for group in groups], readout if readout.size == 1 else None)
    return Cones(parts, outputs[[group[0] for group in groups]], by_part, colours)


def _colours_of_slots(reached: csr_array, trained: np.ndarray) -> np.ndarray | None:
    """None unless they save enough. The other slots, shifted only for derivatives by inputs, come last."""
    most = np.count_nonzero(np.diff(reached.indptr)[trained]) / _LEAST_SHARING
    if not most or reached[trained].sum(axis=0).max() > most:  # the slots of one term all differ
        return None
    colours = np.zeros(reached.shape[0], int)
    colours[trained] = _coloured(reached[trained])
    if (count := colours.max() + 1) > most:
        return None
    others = np.setdiff1d(np.arange(len(colours)), trained)
    colours[others] = count + _coloured(reached[others])
    return colours


def _coloured(reached: csr_array) -> np.ndarray:
    """Few colours for the rows, such that those of one colour share no column."""
    clashes = triu(reached @ reached.T, k=1)
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(reached.shape[0]))
    graph.add_edges_from_no_data(list(zip(clashes.row.tolist(), clashes.col.tolist(), strict=True)))
    found = rustworkx.graph_greedy_color(graph, strategy=rustworkx.ColoringStrategy.Saturation)
    return np.array([found[node] for node in range(len(graph))], int)


def _neighbourhoods(operator: SparsePauliOp) -> list[np.ndarray]:
    """The operator's terms in a few groups, each on nearby qubits."""
    support = operator.paulis.x | operator.paulis.z
    centers = support @ np.arange(operator.num_qubits) / np.maximum(support.sum(axis=1), 1)
    constant = np.flatnonzero(~support.any(axis=1))
    order = [term for term in np.argsort(centers, kind="stable") if term not in constant]
    first, *others = np.array_split(order, min(_PARTS, len(order)))
    return [np.concatenate([constant, first]), *others]
