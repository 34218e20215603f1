"""One ISA circuit, compiled with a device's noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Classes, Observables, Readout
from ..arrays import BATCH, NO_SLOTS, batches, check_copies, check_repeats, checked_angles, rows_of
from ..reading import group_weights
from .evolution import BACKWARD_RUNS, NO_SUMS, Evolution
from .noise import DeviceNoise
from .reading import Basis, Sums, class_basis, pauli_basis

Readings = Sequence[Sums | Basis]


class NoisySimulator:
    """A density-matrix simulator with the arguments and methods of `Simulator`, and the errors of `noise`.

    Exact values are the means of infinitely many shots, so they include basis rotations and readout errors.

    Raises:
        ValueError: If a gate cannot be applied, or too many qubits are entangled at once.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Readout,
        noise: DeviceNoise,
        *,
        sampled: bool = False,
        keep_best: bool = False,
        executor: Executor | None = None,
    ) -> None:
        self._evolution = evolution = Evolution(circuit, readout, noise, sampled, keep_best, executor)
        self._plan, self._slots, self._width = evolution.plan, evolution.slots, circuit.circuit.num_qubits
        self._readout, self.keeps_best = readout, keep_best
        self._rotations = np.full(len(circuit.expressions), -1)
        self._rotations[self._slots] = np.arange(len(self._slots))

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, wanted = self._checked(angles, slots)
        check_repeats(repeats)
        out = np.zeros((len(angles), 2, 1 + 2 * len(wanted), self._readout.size))
        by_point = out.swapaxes(1, 2)
        counts = np.append(shots * repeats, np.full(2 * len(wanted), shots))
        readings = self._groups if shots else [self._exact]
        out[:, 0] = self._readout.constants if shots else 0
        for rows, points, found in self._shifted(readings, angles, wanted):
            for reading, values in zip(readings, found, strict=True):
                if shots:
                    by_point[rows, points] += self._drawn(reading, values, counts[points], rng)
                else:
                    by_point[rows, points, 0] = values
        return out

    def by_basis(
        self, angles: np.ndarray, shots: int, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.by_basis`."""
        angles, wanted = self._checked(angles, NO_SLOTS)
        check_copies(copies, len(angles), self._readout)
        out = np.zeros((len(angles), 2, len(self._parts), 1))
        for rows, _, found in self._shifted(self._parts, angles, wanted):
            for i, (basis, chances) in enumerate(zip(self._parts, found, strict=True)):
                out[rows, :, i] = self._drawn(basis, chances[:, 0], shots * copies[rows, i], rng)
        return out

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Simulator.adjoint`."""
        (angles, wanted), reading = self._checked(angles, slots), self._exact
        outputs = np.empty((len(angles), reading.size))
        derivatives = np.empty((len(angles), len(wanted), weights.shape[1]))
        for rows in batches(len(angles), (1 + weights.shape[1]) * len(reading.entries)):
            sums = reading.weigh(rows_of(weights, rows))
            values, (_, derivatives[rows]) = self._evolution.run(angles[rows], reading.entries, sums, wanted)
            outputs[rows] = reading.read(values)
        return outputs, derivatives

    @cached_property
    def _exact(self) -> Sums | Basis:
        if isinstance(self._readout, Classes):
            return class_basis(self._readout, self._plan, self._width)
        return Sums(self._readout, self._plan)

    @cached_property
    def _groups(self) -> Readings:
        if isinstance(self._readout, Classes):
            return [self._exact]
        return [
            pauli_basis(*group, self._plan, not self.keeps_best) for group in group_weights(self._readout)
        ]

    @cached_property
    def _parts(self) -> list[Basis]:
        assert isinstance(self._readout, Observables)
        merge = not self.keeps_best
        return [pauli_basis(p.paulis, p.coeffs.real[:, None], self._plan, merge) for p in self._readout.parts]

    def _checked(self, angles: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The angle of each rotation, and the rotation of each of `slots`, which is −1 if it has none."""
        angles = checked_angles(angles, len(self._rotations))
        return angles.take(self._slots, axis=1), self._rotations[np.asarray(slots, np.int64)]

    def _shifted(
        self, readings: Readings, angles: np.ndarray, wanted: np.ndarray
    ) -> Iterator[tuple[slice, slice | np.ndarray, list[np.ndarray]]]:
        """Batches of rows and of their 1 + 2·slots points, with each reading as (rows, points, its size).

        A run backwards gives all shifts of one value, and runs forwards all values of one shift. Both shifts
        of a slot cost one run forwards, as each starts halfway.
        """
        if not readings:
            return
        entries, k = np.concatenate([reading.entries for reading in readings]), len(wanted)
        ends = np.cumsum([len(reading.entries) for reading in readings]).tolist()
        spans = [slice(end - len(r.entries), end) for r, end in zip(readings, ends, strict=True)]
        # Chances add up to one, so the last of a basis needs no run of its own.
        free = [reading.size - isinstance(reading, Basis) for reading in readings]
        if k and BACKWARD_RUNS * sum(free) <= k + BACKWARD_RUNS and sum(free) * len(entries) <= 4 * BATCH:
            sums = block_diag(*(r.weigh(np.eye(n, r.size)) for r, n in zip(readings, free, strict=True)))
            for rows in batches(len(angles), len(entries) + 2 * k * (sum(free) + len(free))):
                values, (a, b) = self._evolution.run(angles[rows], entries, sums[None], wanted)
                changes = np.concatenate([np.zeros_like(a[:, :1]), b - a, -b - a], axis=1)
                found = []
                for reading, span, n in zip(readings, spans, free, strict=True):
                    change, changes = changes[:, :, :n], changes[:, :, n:]
                    if n < reading.size:
                        change = np.concatenate([change, -change.sum(axis=2, keepdims=True)], axis=2)
                    found.append(reading.read(values[:, None, span]) + change)
                yield rows, slice(None), found
            return
        # In the order of their rotations, neighbouring points share the states before them.
        moved, signs = np.concatenate([[-1], wanted, wanted]), np.repeat([0, 1, -1], [1, k, k])
        order, size = moved.argsort(kind="stable"), len(entries) + angles.shape[1]
        for some in batches(len(order), size):
            points = order[some]
            shifts = (moved[points, None] == np.arange(angles.shape[1])) * (np.pi / 2 * signs[points, None])
            for rows in batches(len(angles), len(points) * size):
                shifted = angles[rows, None] + shifts
                flat = shifted.reshape(len(shifted) * len(points), angles.shape[1])
                values = self._evolution.run(flat, entries, NO_SUMS, NO_SLOTS)[0]
                values = values.reshape(len(shifted), len(points), len(entries))
                yield rows, points, [r.read(values[..., s]) for r, s in zip(readings, spans, strict=True)]

    def _drawn(
        self, basis: Sums | Basis, chances: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The mean of some shots and its variance, as (…, 2, outputs), given `chances` as (…, levels)."""
        assert isinstance(basis, Basis)
        chances = np.maximum(chances, 0)
        total = np.maximum(shots, 1)[..., None]
        mean = square = seen = rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True)) / total
        if basis.values is not None:
            mean, square = seen @ basis.values, seen @ basis.values**2
            if self.keeps_best:
                self._keep_best(basis.values.sum(axis=1), seen.reshape(-1, basis.size).max(axis=0))
        # One shot shows no spread, so its square stands in as an upper bound.
        variance = np.maximum(square - (total > 1) * mean**2, 0) / np.maximum(total - 1, 1)
        return np.stack([mean, variance], axis=-2)

    def _keep_best(self, values: np.ndarray, frequencies: np.ndarray) -> None:
        # Equal sums can differ in their last bits, which should not decide between them.
        rounded = np.round(values / (np.abs(values).max() or 1), 13)
        level = int(np.lexsort((-frequencies, rounded, frequencies == 0))[0])
        if frequencies[level] and (record := self._readout.best):
            state = sum((level >> bit & 1) << qubit for bit, qubit in enumerate(self._plan.paulis))
            record.offer(values[level] + np.sum(self._readout.constants), state, frequencies[level])
