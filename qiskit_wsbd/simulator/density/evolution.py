"""Run the kernel on rows of angles: on threads, and from the stored states of the data's encoding."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

import numpy as np

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Readout
from ..arrays import NO_SLOTS, batches, rows_of
from ..threads import Workers, blocks, thread_count
from .noise import DeviceNoise
from .plan import Block, Plan, Unsupported
from .program import compile_plan

# A run backwards costs about this many forwards.
BACKWARD_RUNS = 3
# The states that follow an encoding of the data are kept between calls, up to this many numbers (256 MiB).
_ENCODED = 1 << 25
# That is worth it if the whole circuit writes this many packs, a tenth of a millisecond's work.
_HEAVY = 1 << 14
NO_SUMS, _NO_QUBITS = np.empty((1, 0, 0)), np.ones((1, 1))


class Evolution:
    """A compiled circuit.

    Attributes:
        plan: Its plan.
        slots: The slot of each rotation.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Readout,
        noise: DeviceNoise,
        sampled: bool,
        keep_best: bool,
        executor: Executor | None,
    ) -> None:
        from . import kernel  # imports Numba, which is slow

        planner = partial(Plan, circuit, readout, noise, sampled, keep_best)
        self.plan = plan = _cheapest(planner) if circuit.weights else planner()
        self._program, self.slots = compile_plan(plan, circuit, noise)
        self._kernel, self._executor = kernel, executor
        self._workers = Workers(executor, 0, 128 * (plan.packs + 2 * plan.largest))
        self._run_work = 8 * (_packs(plan.blocks) + 16 * len(self.slots))
        self._encoded: dict[bytes, np.ndarray] = {}

    def run(
        self, angles: np.ndarray, entries: np.ndarray, sums: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`kernel.run` to the end of the circuit, from the encoded states if the plan has any."""
        cut, end = self.plan.cut, len(self.plan.blocks)
        if not cut or ((wanted >= 0) & (wanted < self._program.starts[cut, 0])).any():
            return self._threaded(0, end, _NO_QUBITS, angles, entries, sums, wanted)
        return _joined(
            self._threaded(cut, end, self._encode(angles[r]), angles[r], entries, rows_of(sums, r), wanted)
            for r in batches(len(angles), 16 * self.plan.blocks[cut - 1].packs)
        )

    def _encode(self, angles: np.ndarray) -> np.ndarray:
        """Each row's state after the encoding. A fit meets each sample in many steps, and encodes it once."""
        cut, known = self.plan.cut, self._encoded
        keys = [row[: self._program.starts[cut, 0]].tobytes() for row in angles]
        entries = np.arange(16 * self.plan.blocks[cut - 1].packs)
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            job = angles[list(new.values())], entries, NO_SUMS, NO_SLOTS
            known = known | dict(zip(new, self._threaded(0, cut, _NO_QUBITS, *job)[0], strict=True))
            if len(known) * len(entries) <= _ENCODED:
                self._encoded = known
        return np.array([known[key] for key in keys])

    def _threaded(
        self,
        start: int,
        stop: int,
        initial: np.ndarray,
        angles: np.ndarray,
        entries: np.ndarray,
        sums: np.ndarray,
        wanted: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`kernel.run`, on threads if it is worth it. It draws no shot, so threads change no result."""
        sums, stretch = np.ascontiguousarray(sums, np.float64), partial(self._kernel.Stretch, start, stop)
        pieces = self._workers.pieces(len(angles) * self._run_work * (1 + BACKWARD_RUNS * sums.shape[1]))
        ranges = blocks(len(angles), pieces if self._executor else min(pieces, thread_count()))
        jobs = [
            (self._program, stretch(rows_of(initial, r)), angles[r], entries, rows_of(sums, r), wanted)
            for r in ranges
        ]
        if len(jobs) == 1:
            return self._kernel.run(*jobs[0])
        return _joined(self._workers.map(self._kernel.run, jobs))


def _cheapest(planner: Callable[[bool], Plan]) -> Plan:
    """The plan with the encoding first, if the states after it are worth keeping. Else the plain one."""
    plain = planner(False)
    if (work := _packs(plain.blocks)) > _HEAVY:
        with suppress(Unsupported):
            split = planner(True)
            rest = _packs(split.blocks[split.cut :]) + split.largest
            if split.segment == 1 and 2 * rest < work and _packs(split.blocks) < 2 * work:
                return split
    return plain


def _packs(passes: list[Block]) -> int:
    return sum(block.packs for block in passes)


def _joined(results: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    values, parts = zip(*results, strict=True)
    return np.concatenate(values), np.concatenate(parts, axis=1)
