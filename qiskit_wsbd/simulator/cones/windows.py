"""The means of many Pauli strings under a device's noise, each read from a small density matrix.

A *window* is a few neighbouring strings. Its simulator keeps only their causal cone: gates that commute with
a string, and so are outside its ideal cone, still bring errors.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array

from ...circuits.cones import footprints
from ...circuits.grouping import letters_of
from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..density import DeviceNoise, NoisySimulator
from ..density.plan import Plan, Unsupported
from .patches import WideCone, named

# The pairs of a qubit and a letter that one window reads. Each doubles its last states.
_LETTERS = 9
# In packs. A window with less work than this takes mostly overhead, so splitting it gains nothing.
LITTLE_WORK = 1 << 14
_MOST_WORK = 1 << 29


class _Window(NamedTuple):
    strings: np.ndarray
    slots: list[int]
    work: int


class Windows:
    """Reads `strings`.

    Attributes:
        work: What a row costs, in packs.

    Raises:
        WideCone: If a single string cannot be simulated, or all would take too long.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        strings: PauliList,
        noise: DeviceNoise,
        executor: Executor | None,
    ) -> None:
        self._circuit, self._strings, self._noise, self._executor = circuit, strings, noise, executor
        self._windows: list[_Window] = []
        self.work, near = 0, footprints(circuit, strings)
        self._split(np.diff(near.indptr).argmax(keepdims=True))  # the likeliest refusal comes first
        for some in _neighbourhoods(strings, near):
            for window in self._split(some):
                self._windows.append(window)
                self.work += window.work
            if self.work > _MOST_WORK:
                raise WideCone(
                    f"cones like that of {named(strings, some[0])} would take over 5 s a row in all"
                )

    def shifted(self, angles: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The means, as (rows, 1 + 2·slots, strings), in the order of `Simulator.shifted`."""
        out = np.empty((len(angles), 1 + 2 * len(slots), len(self._strings)))
        for window, simulator in zip(self._windows, self._simulators, strict=True):
            own = _among(slots, window)
            found = simulator.shifted(angles, slots[own], 0, 1, rng)[:, 0]
            out[:, :, window.strings] = found[:, :1]
            if len(own):
                out[:, 1 + np.append(own, len(slots) + own)[:, None], window.strings] = found[:, 1:]
        return out

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Simulator.adjoint`, where each string is an output."""
        values = np.empty((len(angles), len(self._strings)))
        slopes = np.zeros((len(angles), len(slots), weights.shape[1]))
        for window, simulator in zip(self._windows, self._simulators, strict=True):
            own, local = _among(slots, window), weights[:, :, window.strings]
            sums = np.flatnonzero(local.any(axis=(0, 2)))
            values[:, window.strings], found = simulator.adjoint(angles, slots[own], local[:, sums])
            slopes[:, own[:, None], sums] += found
        return values, slopes

    @cached_property
    def _simulators(self) -> list[NoisySimulator]:
        readouts = (Observables(list(SparsePauliOp(self._strings[w.strings]))) for w in self._windows)
        return [
            NoisySimulator(self._circuit, read, self._noise, executor=self._executor) for read in readouts
        ]

    def _split(self, strings: np.ndarray) -> list[_Window]:
        """One window for `strings`, or several if those take less work."""
        whole, readout = None, Observables([SparsePauliOp(self._strings[strings])])
        try:
            blocks = Plan(self._circuit, readout, self._noise, False, False).blocks
            slots = [gate.slot for block in blocks for gate in block.gates if gate.slot >= 0]
            whole = _Window(strings, slots, sum(block.packs for block in blocks))
            if len(strings) == 1 or whole.work < LITTLE_WORK * max(1, len(strings) // 4):
                return [whole]
        except Unsupported as error:
            if len(strings) == 1:
                raise WideCone(f"for {named(self._strings, strings[0])} alone, {error.reason}") from None
        halves = [window for half in np.array_split(strings, 2) for window in self._split(half)]
        return [whole] if whole and whole.work <= sum(window.work for window in halves) else halves


def _among(slots: np.ndarray, window: _Window) -> np.ndarray:
    """The positions of those of `slots` that the window has."""
    return np.flatnonzero(np.isin(slots, window.slots)) if len(slots) else slots


def _neighbourhoods(strings: PauliList, near: csr_array) -> Iterator[np.ndarray]:
    """Grow each group from its first string, always by the nearby one that adds the fewest letters."""
    letters = [frozenset((4 * np.flatnonzero(row) + row[row > 0]).tolist()) for row in letters_of(strings)]
    waiting, left = defaultdict(set), set(range(len(strings)))
    for string, own in enumerate(letters):
        for letter in own:
            waiting[letter >> 2].add(string)
    for first in range(len(strings)):
        group: list[int] = []
        read, candidates = frozenset[int](), {first} & left
        while candidates:
            string = min(candidates, key=lambda string: (len(letters[string] - read), string))
            if group and len(read | letters[string]) > _LETTERS:
                break
            group.append(string)
            left.remove(string)
            read |= letters[string]
            qubits = near.indices[near.indptr[string] : near.indptr[string + 1]].tolist()
            candidates = candidates.union(*(waiting[qubit] for qubit in qubits)) & left
        if group:
            yield np.array(group)
