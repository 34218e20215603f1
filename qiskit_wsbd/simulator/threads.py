"""Cut a job into pieces, and run them on as many threads as the machine has room for."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

# Work is counted in passes over one pack, a nanosecond or two each. How a job is cut depends on its
# work alone, so its noise does not depend on the number of threads.
_PIECE_WORK = 500_000
_MOST_PIECES = 64
# What one thread holds for each amplitude, at most.
BYTES_PER_AMPLITUDE = 160


class Workers:
    """Runs the pieces of a job on `executor`, or else on up to `NUMBA_NUM_THREADS` threads.

    Raises:
        ValueError: If the machine's memory does not hold even one thread's states.
    """

    def __init__(self, executor: Executor | None, width: int, bytes_per_amplitude: int) -> None:
        amplitudes = amplitudes_in_memory(bytes_per_amplitude)
        if not amplitudes >> width:
            raise too_wide(width, bytes_per_amplitude)
        self._executor, self._most_threads = executor, amplitudes >> width

    def pieces(self, work: int) -> int:
        """How many pieces to cut `work` into: a power of two, so that threads get equal shares."""
        pieces = 1 << (work // _PIECE_WORK // 2).bit_length()
        return min(pieces if self._executor is None else max(pieces, 4), _MOST_PIECES)

    def map(self, function: Callable[..., Any], jobs: list[Any]) -> list[Any]:
        """`function` of each tuple of arguments."""
        threads = min(thread_count(), self._most_threads)
        if self._executor is None and threads == 1:
            return [function(*job) for job in jobs]
        return list((self._executor or _pool(threads, os.getpid())).map(function, *zip(*jobs, strict=True)))


def amplitudes_in_memory(bytes_per_amplitude: int = BYTES_PER_AMPLITUDE) -> int:
    """How many amplitudes the machine's memory can simulate at once."""
    return _memory() // bytes_per_amplitude


def too_wide(width: int, bytes_per_amplitude: int = BYTES_PER_AMPLITUDE) -> ValueError:
    """The refusal of a circuit whose states do not fit in memory."""
    return ValueError(
        f"The circuit acts on {width} qubits, and this machine's memory holds a statevector "
        f"simulation of at most {amplitudes_in_memory(bytes_per_amplitude).bit_length() - 1}. Use a device, "
        "or an Aer primitive with method='matrix_product_state'."
    )


def blocks(rows: int, pieces: int) -> list[slice]:
    """`rows` in at most `pieces` nearly equal ranges."""
    count = min(rows, pieces)
    return [slice(*ends) for ends in pairwise(rows * block // count for block in range(count + 1))]


def thread_count() -> int:
    """The threads that the user allows."""
    from numba import config

    return config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(threads: int, process: int) -> Executor:
    """Kept, as starting threads slows a short job by a quarter. A forked process needs its own."""
    return ThreadPoolExecutor(threads, "qiskit-wsbd")


@cache
def _memory() -> int:
    """The machine's memory in bytes, or its container's."""
    total: int = psutil.virtual_memory().total
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or no limit
        return total
