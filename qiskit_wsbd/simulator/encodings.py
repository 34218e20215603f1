"""The state that a program starts from, and derivatives by its amplitudes under shots."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..circuits.lowering import Gate
from ..circuits.preparation import Preparation


def first_state(gates: Sequence[Gate], flips: dict[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The product of the gates' preparations, as a sum of terms weight·Π angles[sources]·|index⟩.

    `flips` has the bits of the index that each qubit's X flips. A source of −1 stands for the factor 1.

    Returns:
        The indices, the weights, and the sources as (terms, preparations that read slots).
    """
    indices, weights, sources = np.zeros(1, np.int64), np.ones(1, complex), np.empty((1, 0), np.int64)
    for gate in gates:
        if (state := gate.preparation) is None:
            continue
        masks = np.zeros(1, np.int64)
        for qubit in gate.qubits:
            masks = np.concatenate([masks, masks ^ flips[qubit]])
        fixed, slopes = np.flatnonzero(state.constant), state.slopes.tocoo()
        own = np.concatenate([np.full(len(fixed), -1), state.slots[slopes.row]])
        sources = np.repeat(sources, len(own), axis=0)
        if len(state.slots):
            sources = np.column_stack([sources, np.tile(own, len(indices))])
        indices = (indices[:, None] ^ masks[np.concatenate([fixed, slopes.col])]).ravel()
        weights = np.outer(weights, np.concatenate([state.constant[fixed], slopes.data])).ravel()
    return indices, weights, np.ascontiguousarray(sources)


def shifted_amplitude(
    state: Preparation, slot: int, angles: np.ndarray, center: np.ndarray, run: Callable[..., np.ndarray]
) -> np.ndarray:
    """Two readings, as (2, rows, 2, outputs), half of whose difference is the derivative by `slot`.

    With n the squared norm, f·n is a parabola in the slot, so f′ = ((f₊ − f)·n₊ − (f₋ − f)·n₋) ÷ 2hn for any
    step h. `center`, and what `run` returns for rows of angles, are means and variances.
    """
    amplitudes = angles[:, state.slots] @ state.slopes + state.constant
    direction = (state.slots == slot) @ state.slopes
    norm = np.linalg.norm(amplitudes, axis=1, keepdims=True)
    step, sides = norm / (2 * np.linalg.norm(direction)), []  # too short to reach the zero vector
    for h in (step, -step):
        mean, variance = run(angles + h * (np.arange(angles.shape[1]) == slot)).swapaxes(0, 1)
        factor = (np.linalg.norm(amplitudes + h * direction, axis=1, keepdims=True) / norm) ** 2 / step
        sides.append([center[:, 0] + (mean - center[:, 0]) * factor, variance * factor**2])
    return np.swapaxes(sides, 1, 2)
