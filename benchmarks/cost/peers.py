"""The optimizers to beat, run on the same loss and counted by the same meter as ours."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from qiskit_algorithms.optimizers import ADAM, COBYLA, L_BFGS_B, NFT, SLSQP, SPSA

from qiskit_wsbd.adapters.peers import seeded
from qiskit_wsbd.cost import BudgetExhausted
from qiskit_wsbd.diagnostics.trials import Trial
from qiskit_wsbd.problems.batches import draw_batch

from .conditions import SHOTS, Setting
from .curves import Method, Trace, new_trace
from .oracles import Oracle, oracle

_ENDLESS = 10**9


class Run(Trial):
    """A trial as `compare` runs it, with the mini-batches, averaging and oracles of tuned peers."""

    def __init__(
        self, setting: Setting, start: int, limit: float, source: Oracle, batch: int | None, averaged: bool
    ) -> None:
        source.restart()
        self.oracle, self.rng, self.meter = source, source.rng, source.meter
        self.meter.limits = {setting.unit: limit}
        self.rng.bit_generator.state = np.random.PCG64(start).state
        super().__init__(source, new_trace(setting, start, limit), precise=not setting.shots)
        self._batch, self._averaged, self._samples = batch, averaged, len(setting.problem.features)
        self._answer, self._reports = self.x0, 0

    def losses(self, points: np.ndarray) -> np.ndarray:
        """The loss at each point, on one fresh batch, in one job."""
        return self.oracle.losses(points, self._draw())

    def shifted(self, x: np.ndarray) -> np.ndarray:
        """The whole gradient by parameter shift, on one fresh batch, in one job."""
        return self.oracle.gradient(x, self._draw())

    def report(self, x: np.ndarray) -> None:
        """Note a new iterate."""
        weight = 7 / (self._reports + 7) if self._averaged else 1
        self._answer = x if weight == 1 else self._answer + weight * (x - self._answer)
        self._reports += 1
        super().report(self._answer)

    def steps(self, points: int, jobs: int = 1) -> float:
        """How many steps the budget allows, each being `jobs` jobs of `points` points."""
        ((unit, limit),) = self.meter.limits.items()
        batch = np.arange(self._batch) if self._batch and self._batch < self._samples else None
        return limit / (jobs * getattr(self.oracle.price(points, batch), unit))

    def _draw(self) -> np.ndarray | None:
        return draw_batch(self._samples, self._batch, self.rng)


def adam(run: Run, rate: float) -> None:
    """Qiskit's ADAM."""
    run.minimize(ADAM(maxiter=_ENDLESS, lr=rate, tol=0))


def spsa(run: Run, rate: float | None = None, reach: float = 0.2, resamplings: int = 1) -> None:
    """Qiskit's SPSA. Its code allows one pair of points in a job. Without `rate` it calibrates itself."""
    gains = {}
    if rate is not None:
        steps = run.steps(2, resamplings)
        gains = {"learning_rate": lambda: _rates(rate, steps), "perturbation": lambda: _reaches(reach)}
    run.minimize(SPSA(_ENDLESS, resamplings=resamplings, **gains))


def one_job_spsa(run: Run, rate: float, reach: float, resamplings: int) -> None:
    """SPSA with a step's resamplings in one job and on one batch, which Qiskit's cannot do."""
    x = run.x0
    for gain, radius in zip(_rates(rate, run.steps(2 * resamplings)), _reaches(reach), strict=False):
        offsets = np.copysign(radius, run.rng.random((resamplings, len(x))) - 0.5)
        values = run.losses(np.concatenate([x + offsets, x - offsets]))
        x = x - gain / (2 * radius**2 * resamplings) * (values[:resamplings] - values[resamplings:]) @ offsets
        run.report(x)


def nft(run: Run, reset: int) -> None:
    """Qiskit's NFT, which asks for one point at a time."""
    run.minimize(NFT(maxfev=_ENDLESS, reset_interval=reset))


def excitation_solve(run: Run, backwards: int, remeasure: int, nearest: int) -> None:
    """Sweeps of the `excitationsolve` package's step (Jäger et al., arXiv:2409.05939), one job a parameter.

    Args:
        run: The run.
        backwards: Whether a sweep begins with the last parameter, so that doubles come before singles.
        remeasure: Whether to measure the current point, where the package reuses its last fitted minimum.
        nearest: Whether to undo jumps by π, which noise causes where the energy almost has that period.
    """
    from excitationsolve import excitation_solve_step

    x, known = run.x0, None
    shifts = 2 * np.pi / 5 * np.array([-2, -1, 1, 2, 0])
    for axis in itertools.cycle(np.eye(len(x))[:: -1 if backwards else 1]):
        reused = [] if remeasure or known is None else [known]
        energies = [*run.losses(x + np.outer(shifts[: 5 - len(reused)], axis)), *reused]
        # The package's angles are twice those of Qiskit's excitations.
        doubled, known = excitation_solve_step(2 * shifts, energies)
        x = x + axis * (math.remainder(doubled / 2, np.pi) if nearest else doubled / 2)
        run.report(x)


def gcans(run: Run, rate: float, caution: float, memory: int, least: int) -> None:
    """Gradient descent with the global coupled adaptive number of shots (Gu et al., arXiv:2108.10434).

    Parameter i gets `caution` · σᵢ Σⱼσⱼ / ‖χ‖² shots, where χ and σ² are moving averages of the gradient and
    of its variance at one shot. The true variances stand in for sampled ones.

    Args:
        run: A run on a `GaussianOracle`.
        rate: The learning rate α.
        caution: The paper's 2Lα / (2 − Lα). It is tuned, since the bound L on the curvature is loose.
        memory: The steps that the averages span, 1 / (1 − μ).
        least: The fewest shots of a circuit.
    """
    x, rows, decay = run.x0, run.oracle.rows, 1 - 1 / memory
    shots, sums = np.full(len(x), least), np.zeros((2, len(x)))
    for step in itertools.count(1):
        gradient, variances = run.oracle.uneven_gradient(x, shots)
        x = x - rate * gradient
        run.report(x)
        sums = decay * sums + (1 - decay) * np.array([gradient, variances])
        mean, variance = sums / (1 - decay**step)
        # Where shift rules differ in length, a shot of a longer one costs more.
        spread = np.sqrt(variance / rows)
        shots = np.maximum(np.ceil(caution * spread * (spread @ rows) / (mean @ mean)), least)


def cobyla(run: Run, reach: float = 1.0) -> None:
    """Qiskit's COBYLA, with its default limit of 1,000 evaluations."""
    run.minimize(COBYLA(rhobeg=reach))


def lbfgsb(run: Run) -> None:
    """Qiskit's L-BFGS-B."""
    run.minimize(L_BFGS_B(maxfun=_ENDLESS, maxiter=_ENDLESS))


def slsqp(run: Run) -> None:
    """Qiskit's SLSQP, with a tolerance that does not stop it early."""
    run.minimize(SLSQP(maxiter=10**6, ftol=1e-12))


def peer(
    drive: Callable[..., None],
    averaged: bool = False,
    shared: bool = False,
    split: bool = False,
    **options: float,
) -> Method:
    """`drive` with these options. `shots` and `batch` apply to all its questions.

    It may report a running average of its iterates, and may share each row's shots among bases,
    which may be those that our optimizer splits the Hamiltonian into.
    """
    shots, batch = options.pop("shots", SHOTS), options.pop("batch", None)

    def method(setting: Setting, start: int, limit: float) -> Trace:
        source = oracle(setting, setting.shots and shots, shared, split, gradients=drive is adam)
        run = Run(setting, start, limit, source, batch, averaged)
        with seeded(start), contextlib.suppress(BudgetExhausted):
            drive(run, **options)
        return run.trace

    return method


def _rates(first: float, steps: float) -> Iterator[float]:
    """Spall's schedule, with the stability constant that he advises: a tenth of the steps."""
    return (first * (1 + k / (1 + steps / 10)) ** -0.602 for k in itertools.count())


def _reaches(first: float) -> Iterator[float]:
    return (first * k**-0.101 for k in itertools.count(1))
