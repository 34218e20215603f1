"""A second core, and memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from qiskit_wsbd import WSBD, Budget, Energy

from ..pages import table
from . import models
from .timing import best, duration, in_new_process, once, peak_memory, ratio


def cores(quick: bool) -> str:
    """The same fits with one thread and with two."""
    runs = []
    for threads in (1, 2):
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
        runs.append(in_new_process(_large_fits, quick))
    rows = []
    for (name, one, first), (_, two, second) in zip(*runs, strict=True):
        np.testing.assert_array_equal(first, second)
        rows.append([name, duration(one), duration(two), ratio(one / two)])
    return table(["Work", "One thread", "Two threads", "Speed-up"], rows)


def _large_fits(quick: bool) -> list[tuple[str, float, np.ndarray]]:
    def learning(qubits: int, layers: int, samples: int, steps: int, shots: int | None) -> Callable[[], Any]:
        model = models.classifier(qubits, layers, models.descent(steps, shots=shots))
        return lambda: models.fitting(model, samples, qubits)().weights

    def energy(qubits: int, layers: int, steps: int, shots: int | None) -> Callable[[], Any]:
        loss = Energy(models.ansatz(qubits, layers), models.ising(qubits), shots=shots)
        return lambda: models.descent(steps).minimize(loss, models.start(loss.num_parameters)).x

    fits = {
        "VQC 8×3, 256 samples, shots": learning(8, 3, 256, 2 if quick else 80, 1000),
        "VQC 12×4, 1,000 samples, exact": learning(12, 4, 1000, 5, None),
        "VQC 12×4, 64 samples, shots": learning(12, 4, 64, 5, 1000),
        "VQC 18×2, 32 samples, exact": learning(18, 2, 32, 4, None),
        "Energy 16×4, shots": energy(16, 4, 8, 1000),
        "Energy 20×2, exact": energy(20, 2, 8, None),
    }
    chosen = list(fits.items())[: 1 if quick else None]
    weights = [fit() for _, fit in chosen]
    return [(name, best(fit, 0 if quick else 1.5), x) for (name, fit), x in zip(chosen, weights, strict=True)]


def memory(quick: bool) -> str:
    """Peak resident memory, each fit in a process of its own. The long one has a core to itself."""
    samples, steps, seconds = (100, 100, 1) if quick else (100_000, 1_000_000, 45)
    cases = {
        f"`WSBD()`, energy 2×1 with shots, {steps:,} steps": partial(_many_steps, steps),
        f"`WSBD()`, VQC 12×4, {samples:,} samples, for up to {seconds} s": partial(
            _many_samples, samples, WSBD(budget=Budget(seconds=seconds), seed=0)
        ),
        f"Gradient descent on the whole batch, VQC 12×4, {samples:,} samples, 1 step": partial(
            _many_samples, samples, models.descent(1)
        ),
    }
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(partial(in_new_process, _peak), cases.values()))
    rows = [
        [name, duration(seconds), f"{peak / 1e9:.2f} GB"]
        for name, (seconds, peak) in zip(cases, results, strict=True)
    ]
    return table(
        ["Fit", "Time", "Peak memory"],
        [*rows, ["Energy 40×2", f"refused in {duration(once(_too_wide))}", ""]],
    )


def _peak(work: Callable[[], Any]) -> tuple[float, int]:
    return once(work), peak_memory()


def _many_steps(steps: int) -> None:
    energy = Energy(models.ansatz(2, 1), models.ising(2), shots=100)
    assert WSBD(maxiter=steps, seed=0).minimize(energy, models.start(4)).nit == steps


def _many_samples(samples: int, optimizer: WSBD) -> None:
    models.fitting(models.classifier(12, 4, optimizer), samples, 12)()


def _too_wide() -> None:
    with np.testing.assert_raises_regex(ValueError, "40 qubits"):
        WSBD().minimize(Energy(models.ansatz(40, 2), models.ising(40)), models.start(160))
