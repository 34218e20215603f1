"""What happened at each step of a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from ..cost import Cost

# Importance is kept at no more than this many evenly spaced steps, so that long fits stay small.
_MOST_SNAPSHOTS = 512
_COLUMNS = ("loss", "jobs", "circuits", "shots", "qpu_seconds", "phase", "stage")


@dataclass(frozen=True)
class Record:
    """One step. Its costs are running totals.

    Attributes:
        step: The number of steps so far, this one included.
        loss: The loss that the step measured before it moved, on its batch and with its noise.
        active: The indices of the parameters that it trained.
        jobs: Jobs so far.
        circuits: Circuits so far.
        shots: Shots so far.
        qpu_seconds: QPU seconds so far.
        phase: 1 or 2 for `Layerwise`, else 0.
        stage: The number of the `Layerwise` stage, else 0.
    """

    step: int
    loss: float
    active: np.ndarray = field(repr=False)
    jobs: int
    circuits: int
    shots: int
    qpu_seconds: float
    phase: int
    stage: int

    @property
    def cost(self) -> Cost:
        """The cost so far."""
        return Cost(self.jobs, self.circuits, self.shots, self.qpu_seconds)


@dataclass(frozen=True)
class LiveRecord(Record):
    """What a `callback` gets: a `Record` and the parameters after the step.

    Attributes:
        x: The new iterate.
        solution: What the fit would return if it stopped now.
    """

    x: np.ndarray = field(repr=False)
    solution: np.ndarray = field(repr=False)


class History(Sequence[Record]):
    """A fit's records, one a step. `pandas.DataFrame(history)` makes a table of them.

    Args:
        size: The number of parameters.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._length = 0
        self._numbers = np.empty((0, len(_COLUMNS)))
        self._masks = np.empty((0, (size + 7) // 8), np.uint8)
        self._snapshots: list[np.ndarray] = []
        self._stride = 1
        self._active, self._mask = np.empty(0, int), np.empty(0, np.uint8)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        steps = range(self._length)[index]
        if isinstance(steps, range):
            return [self[i] for i in steps]
        loss, jobs, circuits, shots, seconds, phase, stage = self._numbers[steps].tolist()
        active = np.flatnonzero(np.unpackbits(self._masks[steps]))
        return Record(
            steps + 1, loss, active, int(jobs), int(circuits), int(shots), seconds, int(phase), int(stage)
        )

    def __repr__(self) -> str:
        return f"History({self._length:,} steps, {self.size:,} parameters)"

    def column(self, name: str) -> np.ndarray:
        """One number of every record: loss, jobs, circuits, shots, qpu_seconds, phase or stage."""
        if name not in _COLUMNS:
            raise ValueError(f"name={name!r} is not a column. Give one of {', '.join(_COLUMNS)}.")
        return self._numbers[: self._length, _COLUMNS.index(name)].copy()

    @property
    def masks(self) -> np.ndarray:
        """Which parameters were active, as (steps, parameters)."""
        return np.unpackbits(self._masks[: self._length], axis=1, count=self.size).view(bool)

    @property
    def importance(self) -> tuple[np.ndarray, np.ndarray]:
        """Up to 512 evenly spaced step numbers, and the scores after each, as (those steps, parameters)."""
        scores = np.array(self._snapshots, dtype=np.float32).reshape(len(self._snapshots), self.size)
        return 1 + self._stride * np.arange(len(scores)), scores

    @property
    def wants_importance(self) -> bool:
        """Whether the next record keeps its scores."""
        return self._length % self._stride == 0

    def append(
        self, loss: float, active: np.ndarray, cost: Cost, phase: int, stage: int, importance: Any
    ) -> None:
        """Add a step, with its scores if `wants_importance`."""
        n = self._length
        if n == len(self._numbers):
            more = ((0, n // 2 + 64), (0, 0))
            self._numbers, self._masks = np.pad(self._numbers, more), np.pad(self._masks, more)
        if active is not self._active:  # a window keeps the same array for many steps
            mask = np.zeros(self.size, bool)
            mask[active] = True
            self._active, self._mask = active, np.packbits(mask)
        self._masks[n] = self._mask
        self._numbers[n] = loss, cost.jobs, cost.circuits, cost.shots, cost.qpu_seconds, phase, stage
        if importance is not None:
            self._snapshots.append(importance.astype(np.float32))
            if len(self._snapshots) > _MOST_SNAPSHOTS:
                self._snapshots, self._stride = self._snapshots[::2], 2 * self._stride
        self._length += 1

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The whole history as plain arrays."""
        return {
            "numbers": self._numbers[: self._length],
            "masks": self._masks[: self._length],
            "importance": self.importance[1],
            "stride": np.array(self._stride),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> History:
        """The inverse of `to_arrays`."""
        history = cls(arrays["importance"].shape[1])
        history._numbers, history._masks = np.array(arrays["numbers"]), np.array(arrays["masks"])
        history._snapshots, history._stride = list(arrays["importance"]), int(arrays["stride"])
        history._length = len(history._numbers)
        return history

    def __getstate__(self) -> dict[str, np.ndarray]:
        return self.to_arrays()

    def __setstate__(self, arrays: Mapping[str, Any]) -> None:
        vars(self).update(vars(self.from_arrays(arrays)))
