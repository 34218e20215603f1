"""One circuit, compiled for the kernel."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import cached_property

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from ..circuits.lowering import Gate, LoweredCircuit
from ..circuits.pruning import effective_gates
from ..circuits.readout import Classes, Observables, Readout
from .arrays import NO_SLOTS, check_copies, check_repeats, checked_angles, checked_weights, rows_of
from .compiling import compile_circuit
from .encodings import shifted_amplitude
from .program import AT_START
from .reading import Reading, class_reading, exact_reading, group_weights, sampled_reading
from .threads import BYTES_PER_AMPLITUDE, Workers, blocks, thread_count

# A fixed gate is applied as up to 4**qubits Pauli terms, so wider ones are left to the primitive.
_WIDEST_GATE = 6
# What each sampled observable adds to the memory for one amplitude.
_BYTES_PER_VALUE = 24
# Measurement bases are taken in batches of about this size. The tables of this many batches are kept.
_BASES_BYTES, _KEPT_BATCHES = 1 << 28, 4
# From this width, a pass takes long enough for threads to share it.
_SHARED_WIDTH = 20
_NO_COPIES = np.empty((0, 0), np.int64)


def supports(circuit: LoweredCircuit, readout: Readout) -> bool:
    """Whether the built-in simulator can apply every gate that matters, however wide the circuit is."""
    read = _every_qubit(circuit) if readout.best else readout
    return all(map(_applicable, circuit.gates)) or all(map(_applicable, _gates(circuit, read)))


class Simulator:
    """An ideal statevector simulator of the gates that can change the outputs, on the qubits they touch.

    Everywhere, `angles` is (rows, all slots). `sampled` says whether shots will be drawn, which takes more
    memory. With `keep_best`, their best outcome goes to `readout.best`.

    Raises:
        ValueError: If the circuit is not supported, or too wide for this machine's memory.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Readout,
        *,
        sampled: bool = False,
        keep_best: bool = False,
        executor: Executor | None = None,
    ) -> None:
        from . import kernel  # imports Numba, which is slow

        self._kernel, self._readout, self.keeps_best = kernel, readout, keep_best
        read = _every_qubit(circuit) if keep_best else readout
        gates = _gates(circuit, read)
        if refused := [gate for gate in gates if not _applicable(gate)]:
            name = circuit.circuit.data[refused[0].source].name
            raise ValueError(f"The built-in simulator cannot apply '{name}'. Run it on a primitive.")
        compiled = compile_circuit(circuit, gates, read)
        self._program, self._frame, self._place, self._width = compiled
        tables = readout.size if sampled and isinstance(readout, Observables) else 0
        self._workers = Workers(executor, self._width, BYTES_PER_AMPLITUDE + _BYTES_PER_VALUE * tables)
        passes, factors = self._program.passes, self._program.factors
        turns = np.flatnonzero(passes["side"])
        slot_passes = np.full(len(circuit.expressions) + 1, -1)  # fixed factors, with slot −1, land last
        slot_passes[factors["slot"]] = np.repeat(turns, (passes["stop"] - passes["start"])[turns])
        slot_passes[self._program.sources] = AT_START
        self._encodings = [g.preparation for g in circuit.gates if g.preparation and len(g.preparation.slots)]
        self._slot_passes = slot_passes[:-1]
        self._wide_energy = (
            self._width >= _SHARED_WIDTH and isinstance(readout, Observables) and readout.size == 1
        )
        self._kept: dict[bool, list[tuple[slice, Reading]]] = {}
        self._packs = 1 << self._width >> 3
        self._run_work = compiled.work

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Run each row `repeats` times as it is, and once with each of `slots` moved by +π/2 and by −π/2.

        A slot of an amplitude encoding is no angle. Its two entries only share this with an angle's: half
        their difference is the derivative.

        Returns:
            The means and their variances, as (rows, 2, 1 + 2·slots, outputs). No `shots` means exact.
        """
        angles, slots = checked_angles(angles, len(self._slot_passes)), np.array(slots, np.int64)
        check_repeats(repeats)
        if self._encodings and AT_START in self._slot_passes[slots]:
            return self._shifted_amplitudes(angles, slots, shots, repeats, rng)
        if not shots and not len(slots):  # so a fit by adjoint derivatives never waits to compile `shift`
            out = np.zeros((len(angles), 2, 1, self._readout.size))
            out[:, 0, 0] = self.adjoint(angles, slots, np.empty((1, 0, self._readout.size)))[0]
            return out
        if not shots or isinstance(self._readout, Classes):
            return self._shift(self._exact, angles, slots, shots, repeats, _NO_COPIES, rng)
        out = np.zeros((len(angles), 2, 1 + 2 * len(slots), self._readout.size))
        out[:, 0] = self._readout.constants
        for _, reading in self._batches(shared=False):
            out += self._shift(reading, angles, slots, shots, repeats, _NO_COPIES, rng)
        return out

    def by_basis(
        self, angles: np.ndarray, shots: int, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample one observable, each of its `parts` of each row `copies` times over.

        Returns:
            Each basis's part of the means, and its variance, as (rows, 2, bases, outputs).
        """
        angles = checked_angles(angles, len(self._slot_passes))
        check_copies(copies, len(angles), self._readout)
        parts = [
            self._shift(
                reading, angles, NO_SLOTS, shots, 1, np.array(copies[:, bases], np.int64, order="C"), rng
            )
            for bases, reading in self._batches(shared=True)
        ]
        return np.concatenate(parts, axis=3).reshape(len(angles), 2, -1, self._readout.size)

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Exact outputs, and as (rows, slots, sums) the derivatives of weighted sums of them.

        `weights` is (rows or 1, sums, outputs).
        """
        angles, slots = checked_angles(angles, len(self._slot_passes)), np.array(slots, np.int64)
        program, reading, passes = self._program, self._exact, self._slot_passes[slots]
        weights = checked_weights(weights, self._readout)
        if self._wide_energy and len(angles) == 1 and AT_START not in passes:
            from .wide import energy_gradient

            energy, gradient = energy_gradient(program, reading, angles, slots, passes, thread_count())
            return np.array([[energy]]), gradient[:, None] * weights.swapaxes(1, 2)
        work = self._run_work * (1 + 3 * weights.shape[1]) + (len(reading.terms) + 1) * self._packs
        pieces = self._workers.pieces(len(angles) * work)
        if pieces == 1 or not len(angles):
            return self._kernel.adjoint(program, reading, angles, slots, passes, weights)
        jobs = [
            (program, reading, angles[rows], slots, passes, rows_of(weights, rows))
            for rows in blocks(len(angles), pieces)
        ]
        outputs, derivatives = zip(*self._workers.map(self._kernel.adjoint, jobs), strict=True)
        return np.concatenate(outputs), np.concatenate(derivatives)

    def _shifted_amplitudes(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        def run(rows: np.ndarray) -> np.ndarray:
            return self.shifted(rows, NO_SLOTS, shots, 1, rng)[:, :, 0]

        turned = self._slot_passes[slots] != AT_START
        out = np.empty((len(angles), 2, 1 + 2 * len(slots), self._readout.size))
        out[:, :, np.r_[True, turned, turned]] = self.shifted(angles, slots[turned], shots, repeats, rng)
        for k in np.flatnonzero(~turned):
            (state,) = (state for state in self._encodings if slots[k] in state.slots)
            sides = shifted_amplitude(state, slots[k], angles, out[:, :, 0], run)
            out[:, :, 1 + k], out[:, :, 1 + len(slots) + k] = sides
        return out

    @cached_property
    def _exact(self) -> Reading:
        if isinstance(self._readout, Classes):
            return class_reading(self._readout, self._place, self._frame)
        return exact_reading(self._readout, self._place, self._frame)

    def _batches(self, shared: bool) -> Iterable[tuple[slice, Reading]]:
        """The readout's `parts` if shots are `shared` among bases, else its `groups`.

        They are kept if they are few enough. Otherwise each job builds them anew.
        """
        if shared in self._kept:
            return self._kept[shared]
        readout = self._readout
        assert isinstance(readout, Observables)
        bases = (
            [(p.paulis, p.coeffs.real[:, None]) for p in readout.parts] if shared else group_weights(readout)
        )
        size = max(1, (_BASES_BYTES >> self._width) // (24 + 8 * readout.size))
        batches = (
            (some, sampled_reading(bases[some], self._place, self._frame, merge=not self.keeps_best))
            for some in (slice(start, start + size) for start in range(0, len(bases), size))
        )
        few = len(bases) <= max(_KEPT_BATCHES * size, 3)
        return self._kept.setdefault(shared, list(batches)) if few else batches

    def _shift(
        self,
        reading: Reading,
        angles: np.ndarray,
        slots: np.ndarray,
        shots: int,
        repeats: int,
        copies: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        shift, passes, k = self._kernel.shift, self._slot_passes[slots], len(slots)
        draws = self._kernel.Draws(int(shots), int(repeats), copies, self.keeps_best)
        read = (len(reading.terms) + len(reading.turns.passes) + 2) * self._packs
        read += 10 * min(shots * len(reading.patterns), 10 * int(reading.bases[-1, 2]))
        pieces = self._workers.pieces(
            len(angles) * (self._run_work + read + k * (self._run_work // 2 + read))
        )
        if pieces == 1 or not len(angles):
            return self._recorded(*shift(self._program, reading, angles, slots, passes, draws, rng))
        # With few rows the slots are dealt out too, like cards, since early ones cost the most.
        ranges = blocks(len(angles), pieces)
        ways = max(1, min(pieces // len(ranges), k // 16 * 2))
        parts = [(rows, np.arange(way, k, ways)) for rows in ranges for way in range(ways)]
        seeds = rng.integers(1 << 63, size=(len(parts), 2)) if shots else np.zeros((len(parts), 2), int)
        jobs = [
            (self._program, reading, angles[r], slots[i], passes[i], draws._replace(copies=copies[r]), own)
            for (r, i), own in zip(parts, map(np.random.default_rng, seeds), strict=True)
        ]
        results = [self._recorded(*result) for result in self._workers.map(shift, jobs)]
        out = np.empty((len(angles), 2, 1 + 2 * k, results[0].shape[3]))
        for (rows, dealt), result in zip(parts, results, strict=True):
            out[rows, :, np.concatenate([[0], 1 + dealt, 1 + k + dealt])] = result
        return out

    def _recorded(self, out: np.ndarray, best: np.ndarray) -> np.ndarray:
        """`out`, once the best level that came with it is on record."""
        if best[2] and (record := self._readout.best):
            state = sum((int(best[1]) >> bit & 1) << qubit for qubit, bit in self._place.items())
            record.offer(best[0] + np.sum(self._readout.constants), state, best[2])
        return out


def _every_qubit(circuit: LoweredCircuit) -> Observables:
    """A readout that keeps each gate which changes the outcomes, even if it cannot change their values."""
    width = circuit.circuit.num_qubits
    return Observables([SparsePauliOp.from_sparse_list([("Z", [q], 1) for q in range(width)], width)])


def _gates(circuit: LoweredCircuit, readout: Readout) -> list[Gate]:
    return effective_gates(circuit.gates, readout, circuit.circuit.num_qubits)


def _applicable(gate: Gate) -> bool:
    return gate.preparation is not None or (not gate.opaque and len(gate.qubits) <= _WIDEST_GATE)
