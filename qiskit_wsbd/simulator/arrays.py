"""The arrays that every engine takes. Compiled code checks no bounds, so their shapes are checked here."""

from __future__ import annotations

import numpy as np

from ..circuits.readout import Readout
from .threads import blocks

# Rows are taken in batches whose arrays hold about this many numbers.
BATCH = 1 << 22
NO_SLOTS = np.empty(0, np.int64)


def checked_angles(angles: np.ndarray, slots: int) -> np.ndarray:
    """`angles` as the one kind of array that the kernels are compiled for."""
    angles = np.ascontiguousarray(angles, np.float64)
    if angles.ndim != 2 or angles.shape[1] != slots:
        raise ValueError(f"angles has the shape {angles.shape}. Give (rows, {slots}).")
    return angles if angles.flags.writeable else angles.copy()


def checked_weights(weights: np.ndarray, readout: Readout) -> np.ndarray:
    """The same for the weights of `adjoint`."""
    weights = np.ascontiguousarray(weights, np.float64)
    if weights.ndim != 3 or weights.shape[2] != readout.size:
        raise ValueError(f"weights has the shape {weights.shape}. Give (rows or 1, sums, {readout.size}).")
    return weights if weights.flags.writeable else weights.copy()


def check_copies(copies: np.ndarray, rows: int, readout: Readout) -> None:
    """Refuse what `by_basis` cannot run."""
    if copies.shape != (shape := (rows, len(getattr(readout, "parts", ())))):
        raise ValueError(f"copies has the shape {copies.shape}. Give {shape}: the rows by the parts.")


def check_repeats(repeats: int) -> None:
    """Refuse what `shifted` cannot run."""
    if repeats < 1:
        raise ValueError(f"repeats={repeats} is out of range. Give 1 or more.")


def rows_of(array: np.ndarray, rows: slice) -> np.ndarray:
    """Some `rows` of an array that may have one row for all."""
    return array[rows] if len(array) > 1 else array


def batches(count: int, size: int) -> list[slice]:
    """Ranges of `count` items, each of which takes `size` numbers."""
    return blocks(count, 1 + count * size // BATCH) if count else []


def empty_packs(count: int) -> np.ndarray:
    """Room, as (count, 16), that starts on a cache line. NumPy, unlike Numba, asks for huge pages."""
    memory = np.empty(16 * count + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + 16 * count].reshape(count, 16)
