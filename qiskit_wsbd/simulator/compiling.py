"""Choose the cheapest program for a circuit: gate by gate, or as rotations about Pauli strings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..circuits.lowering import Gate, LoweredCircuit, qubits_of
from ..circuits.pruning import effective_gates
from ..circuits.readout import Readout
from ..circuits.strings import as_strings
from .program import Frame, Program, compile_gates
from .runs import compile_strings
from .threads import amplitudes_in_memory, too_wide

# Masks over more qubits than this would not fit an int64.
_MASK_BITS = 62
# With this many gates to a string, it is not worth the time to compile the gates too and compare.
_GATES_PER_STRING = 10
# From this width, a state that grows qubit by qubit repays the time to try it.
_GROWING_QUBITS = 13


class Compiled(NamedTuple):
    """A program on `width` bits, where qubit q is bit `place[q]`, and the frame after it."""

    program: Program
    frame: Frame
    place: dict[int, int]
    width: int

    @property
    def work(self) -> int:
        """The cost of running it once, in passes over one pack. A run costs about two turns."""
        passes = self.program.passes
        turns = np.count_nonzero(np.arange(len(passes)) < passes["head"] + 2) + np.count_nonzero(
            passes["tail"] == 0
        )
        return int(turns + len(self.program.terms) // 2) * ((1 << self.width >> 3) + 4) + len(
            self.program.start
        )


def simulated_qubits(gates: Sequence[Gate], readout: Readout) -> set[int]:
    """The qubits that have to be simulated."""
    return qubits_of(gates) | readout.rotated_qubits


def compile_circuit(circuit: LoweredCircuit, gates: Sequence[Gate], readout: Readout) -> Compiled:
    """`gates` are those of the circuit that can change `readout`."""
    rotations = [gate for gate in gates if gate.pauli]
    long = len(gates) > _GATES_PER_STRING * len(rotations)
    plain = None if long else _by_gates(gates, readout)
    # A hardware-efficient circuit has a rotation in every turn, and nothing to gain.
    if plain and len(plain.program.passes) <= len(rotations) and all(len(g.qubits) == 1 for g in rotations):
        return plain
    if len(simulated_qubits(circuit.gates, readout)) <= _MASK_BITS and (strings := as_strings(circuit.gates)):
        # Pruning comes second, since it may drop one of two gates that cancel.
        strings = effective_gates(strings, readout, circuit.circuit.num_qubits)
        if len(simulated_qubits(strings, readout)) <= len(simulated_qubits(gates, readout)):
            other = _compiled(compile_strings, strings, readout)
            if len(gates) > _GATES_PER_STRING * len(strings):
                return other
            return min(plain or _by_gates(gates, readout), other, key=lambda c: c.work)
    return plain or _by_gates(gates, readout)


def _by_gates(gates: Sequence[Gate], readout: Readout) -> Compiled:
    """With a growing state if that halves the work, as for a few ladders of gates. Else in the given order.

    To grow it, qubits get their bits as they become entangled, and each gate runs as early as it can.
    """
    if len(qubits := sorted(simulated_qubits(gates, readout))) >= _GROWING_QUBITS:
        joining = dict.fromkeys(qubit for gate in gates if len(gate.qubits) > 1 for qubit in gate.qubits)
        order = [*(qubit for qubit in qubits if qubit not in joining), *joining]
        reached, needs = {qubit: bit for bit, qubit in enumerate(order)}, {}
        for gate in gates:
            needs[gate] = max(reached[qubit] for qubit in gate.qubits)
            reached.update(dict.fromkeys(gate.qubits, needs[gate]))
        early = sorted(gates, key=needs.__getitem__)
        grown = _compiled(partial(compile_gates, growing=True), early, readout, order)
        packs = grown.program.passes["packs"]
        if 2 * packs.sum(dtype=float) < len(packs) << grown.width >> 3:
            return grown
    return _compiled(compile_gates, gates, readout)


def _compiled(
    compiler: Callable[..., tuple[Program, Frame]],
    gates: Sequence[Gate],
    readout: Readout,
    order: Sequence[int] = (),
) -> Compiled:
    place = {qubit: bit for bit, qubit in enumerate(order or sorted(simulated_qubits(gates, readout)))}
    width = max(len(place), 3)
    prepared = sum(len(gate.qubits) for gate in gates if gate.preparation)
    if width > _MASK_BITS or not amplitudes_in_memory() >> prepared:
        raise too_wide(width)
    return Compiled(*compiler(gates, place, width), place, width)
