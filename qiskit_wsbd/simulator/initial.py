"""Amplitude encodings that differ from row to row.

The kernel reads their normalised amplitudes off the end of each row of angles, as real and imaginary parts.
This module writes them there, and turns derivatives by them into derivatives by the slots that they read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..circuits.preparation import Preparation


class Encodings:
    """The `preparations` that read slots, of a circuit with `slots` slots in all.

    Attributes:
        columns: How many numbers they add to a row.
    """

    def __init__(self, preparations: Sequence[Preparation], slots: int) -> None:
        self._preparations = preparations
        self._ends = np.cumsum([2 * len(p.constant) for p in preparations])
        self.columns = int(self._ends[-1])
        self._lengths = np.zeros(slots)  # how far each slot moves the amplitudes
        for p in preparations:
            self._lengths[p.slots] = np.sqrt((abs(p.slopes) ** 2).sum(axis=1))

    def read(self, slots: np.ndarray) -> np.ndarray:
        """Which of `slots` they read."""
        return self._lengths[slots] > 0

    def extended(self, angles: np.ndarray) -> np.ndarray:
        """Rows of angles, each followed by its amplitudes."""
        return np.hstack([angles, *(_normalised(p, angles)[0].view(float) for p in self._preparations)])

    def chain(self, angles: np.ndarray, by_amplitude: np.ndarray) -> np.ndarray:
        """Turn derivatives by the added columns, as (rows, columns, sums), into (rows, all slots, sums)."""
        by_slot = np.zeros((*angles.shape, by_amplitude.shape[2]))
        for p, part in zip(self._preparations, np.split(by_amplitude, self._ends[:-1], axis=1), strict=True):
            state, norm = _normalised(p, angles)
            unit = state.view(float)
            for which, gradient in enumerate(np.moveaxis(part, 2, 0)):
                across = (gradient - unit * np.vecdot(unit, gradient)[:, None]) / norm[:, None]
                by_slot[:, p.slots, which] = (across.view(complex) @ p.slopes.T.conj()).real
        return by_slot

    def shifted(
        self, angles: np.ndarray, slot: int, center: np.ndarray, run: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Two readings, as (2, rows, 2, outputs), half of whose difference is the derivative by `slot`.

        With n the squared norm, f·n is a parabola in the slot, so for any step h
        f′ = ((f₊ − f)·n₊ − (f₋ − f)·n₋) ÷ 2hn. `center` and what `run` returns are means and variances.
        """
        (p,) = (p for p in self._preparations if slot in p.slots)
        norm = _normalised(p, angles)[1]
        step, sides = norm / (2 * self._lengths[slot]), []  # short enough never to reach the zero vector
        for sign in (1, -1):
            moved = angles.copy()
            moved[:, slot] += sign * step
            factor, found = ((_normalised(p, moved)[1] / norm) ** 2 / step)[:, None], run(moved)
            sides.append([center[:, 0] + (found[:, 0] - center[:, 0]) * factor, found[:, 1] * factor**2])
        return np.swapaxes(sides, 1, 2)


def _normalised(p: Preparation, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's state, and the norm that it had."""
    state = np.add(angles[:, p.slots] @ p.slopes, p.constant, order="C")
    parts = state.view(float)
    norm = np.sqrt(np.vecdot(parts, parts))
    if not (usable := (norm > 0) & np.isfinite(norm)).all():
        raise ValueError(
            f"The amplitudes of a sample have the norm {norm[~usable][0]}, so they are no quantum state. "
            "Leave out samples whose features are all zero, or add a constant feature."
        )
    parts /= norm[:, None]
    return state, norm
