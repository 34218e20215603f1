"""Stand-ins for a runner, with its prices and shots, that send nothing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..simulator import is_quick
from .base import Readings, Runner
from .builtin import BuiltinRunner


def dry_runner(real: Runner, simulate: bool = True) -> Runner:
    """In place of `real`, an ideal simulation if `simulate` and it is quick, else made-up values."""
    kind = BuiltinRunner if simulate and is_quick(real.circuit, real.readout) else _MadeUp
    return kind(
        real.circuit, real.readout, replace(real.capabilities, sends_jobs=False), real.tariff, real.rng
    )


class _MadeUp(Runner):
    """Outputs between 0 and 1 that are a sinusoid of each slot, as real ones are."""

    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        phases = np.exp(2j * np.pi * np.arange(self.readout.size) / self.readout.size)
        waves = np.exp(1j * angles).sum(axis=1, keepdims=True) / max(1, angles.shape[1])
        mean = (2 + (waves * phases).real) / (2 * self.readout.size)
        variance = mean**2 / (shots or np.inf)
        return Readings(np.abs(self.rng.normal(mean, np.sqrt(variance))) if shots else mean, variance)

    def by_basis(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        shares = (copies > 0)[:, :, None] / copies.shape[1]
        return Readings(*(part[:, None] * shares for part in self.run(angles, shots)))
