"""Check a model before anything is spent on it."""

from __future__ import annotations

import math
import textwrap
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..adapters import problem_of
from ..circuits.lowering import qubits_of
from ..circuits.pruning import effective_gates
from ..problems.base import Request
from ..problems.batches import draw_batch
from ..problems.problem import CircuitProblem
from ..problems.shifts import ParameterShift
from ..simulator import cone_work, supports
from ..training.progress import progress_bar
from .drawing import html_table, panels, text_table
from .ideal import generator, ideal_objective, point

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Gates times amplitudes that a check aims to simulate, a matter of seconds. It takes fewer samples to keep
# to that, and gives up on gradients where one sample a point would be many times more.
_WORK, _OVERRUN = 5e9, 3
_MOST_SAMPLES = 512
# Shot noise is measured with this many shots, on at most so many parameters of a layer, so often in all.
_PROBE_SHOTS, _MOST_PROBES, _MOST_DRAWS = 4096, 8, 160
# A gradient is told from noise when it is this many standard errors large.
_SIGMAS = 2
# A gradient below this share of the noise of one shot is rounding.
_ROUNDING = 1e-12
_LISTED_NAMES = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelCheck:
    """What `check_model` found. It prints as a report, and shows as a table in a notebook.

    Attributes:
        names: The name of each parameter.
        layers: The layer of each parameter.
        dead: The indices of the parameters that cannot change the loss.
        gradient: For each layer, the root mean square of its live parameters' exact derivatives. NaN for
            a layer with none, and if the circuit could not be simulated.
        shots: For each layer, the shots of each shifted circuit, summed over a batch's samples, at which
            such a derivative is twice its shot noise.
        available: The model's shots for a circuit times its samples, or None if its values are exact.
        basis: How the gradients were measured, or why they were not.
    """

    names: tuple[str, ...]
    layers: np.ndarray
    dead: tuple[int, ...]
    gradient: np.ndarray
    shots: np.ndarray
    available: int | None
    basis: str

    def __repr__(self) -> str:
        table = text_table(self._table())
        heading, *findings = (textwrap.fill(text, 80) for text in self._sentences())
        return "\n".join([heading, "", *table, "", *findings])

    def _repr_html_(self) -> str:
        heading, *findings = self._sentences()
        return html_table(heading, self._table(), findings)

    def plot(self, ax: Any = None) -> list[Axes]:
        """Draw each layer's gradient and the shots that it needs, on two Axes."""
        if not (self.gradient > 0).any():
            raise ValueError(f"There are no gradients to draw. {self.basis}")
        found = panels(ax, 1, 2, (4.6, 3.4))
        for axes, values, label in zip(
            found, (self.gradient, self.shots), ("RMS gradient", "Shots needed"), strict=True
        ):
            axes.plot(np.where(self.gradient > 0, values, np.nan), "o-")
            axes.set(xlabel="Layer", ylabel=label, xlim=(-0.5, len(values) - 0.5))
            axes.set_ylim(bottom=0, top=1.1 * axes.get_ylim()[1])
            axes.locator_params("x", integer=True)
        if self.available and (self.shots > self.available).any():
            found[1].axhline(self.available, color="C3", ls="--", label="Available")
            found[1].legend()
        return found

    def _table(self) -> list[list[str]]:
        sizes = np.bincount(self.layers)
        dead = np.bincount(self.layers[list(self.dead)], minlength=len(sizes))
        rows = [["Layer", "Parameters", "Dead", "RMS gradient", "Shots needed"]]
        for layer, (gradient, shots) in enumerate(zip(self.gradient, self.shots, strict=True)):
            numbers = ["-", "-"] if math.isnan(gradient) else [f"{gradient:.3g}", _rounded(shots)]
            rows.append([str(layer), str(sizes[layer]), str(dead[layer]), *numbers])
        return rows

    def _sentences(self) -> list[str]:
        size, dead = len(self.names), len(self.dead)
        sentences = [f"Model check: {size - dead:,} of {size:,} parameters can change the loss"]
        if dead:
            listed = ", ".join(self.names[i] for i in self.dead[:_LISTED_NAMES])
            more = f" and {dead - _LISTED_NAMES:,} more" if dead > _LISTED_NAMES else ""
            sentences.append(f"Dead, and never paid for: {listed}{more}.")
        if flat := np.flatnonzero(self.gradient == 0).tolist():
            sentences.append(f"The gradient vanishes in {_layers(flat)}, so no number of shots will show it.")
        if (moving := self.gradient > 0).any():
            most = _rounded(self.shots[moving].max())
            sentences.append(
                f"A typical derivative in every {'other ' if flat else ''}layer is twice its shot noise from "
                f"{most} shots a circuit, summed over a batch's samples."
            )
            if self.available is None:
                sentences.append("This model's values are exact, so that matters only on a device.")
            elif short := np.flatnonzero(moving & (self.shots > self.available)).tolist():
                sentences.append(
                    f"The model has {self.available:,}, too few for {_layers(short)}. Try a start near "
                    "zero, Layerwise, fewer layers, a more local observable or more shots."
                )
            else:
                sentences.append(f"The model has {self.available:,}, which is enough.")
        return [*sentences, self.basis]


def check_model(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    at: Any = None,
    points: int = 20,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> ModelCheck:
    """Find dead parameters, each layer's gradient, and the shots that tell it from noise.

    Nothing is sent to the model's primitive, and device noise is not modelled. A circuit that is too large
    to simulate still gets its layers and dead parameters.

    Args:
        model: A classifier or regressor, a VQE, SamplingVQE or QAOA, an `Energy` or a `Problem`.
        X: A model's features, or an eigensolver's operator.
        y: A model's labels or targets.
        at: The one point to look at, such as your initial point. By default, random ones in [0, 2π).
        points: The number of random points.
        seed: Makes the check repeatable.
        executor: A `concurrent.futures.Executor` to spread the circuits over.
        progress: Whether to show a progress bar. By default long checks do, unless output is piped.
    """
    count, rng = checks.count("points", points), generator(seed)
    problem = problem_of(model, X, y)
    where = rng.uniform(0, math.tau, (count, problem.size)) if at is None else point(at, problem.size)[None]
    layers = problem.model.layers
    live = np.isin(np.arange(problem.size), problem.model.angles.link_weight[problem.model.live_links])

    gates = effective_gates(problem.model.lowered.gates, problem.readout, problem.circuit.num_qubits)
    width = len(qubits_of(gates))
    runs = math.ldexp(_WORK / len(where) / max(len(gates), 1), -width)
    runs = max(runs, _WORK / len(where) / max(cone_work(problem.model.lowered, problem.readout), 1))
    gradient = shots = np.full(layers.max() + 1, np.nan)
    if not live.any():
        basis = "There is nothing to train. Add parameterised gates that act on what is measured."
    elif not supports(problem.model.lowered, problem.readout):
        basis = "Gradients were not measured: the built-in simulator cannot run one of the gates."
    elif runs * _OVERRUN < 1:
        basis = (
            f"Gradients were not measured: {len(gates):,} gates on {width} qubits are too many to simulate. "
            "Give fewer `points`, or see the trend in a variance_scan of narrower circuits."
        )
    else:
        total = len(problem.features)
        samples = int(np.clip(runs, 1, min(total, _MOST_SAMPLES)))
        members = [np.flatnonzero(live & (layers == layer)) for layer in range(len(gradient))]
        squares, noise = _measure(problem, where, members, samples, runs, rng, executor, progress)
        squares[squares <= _ROUNDING**2 * np.nanmax([*noise, *squares])] = 0
        gradient = np.sqrt(squares)
        with np.errstate(divide="ignore", invalid="ignore"):
            shots = np.where(squares == 0, np.inf, np.maximum(np.ceil(_SIGMAS**2 * noise / squares), 1))
        place = f"{count:,} random points" if at is None else "the given point"
        data = f", on {samples:,} of {total:,} samples" if total > 1 else ""
        basis = f"From an ideal simulation at {place}{data}."

    each = problem.execution.most_shots
    return ModelCheck(
        names=tuple(weight.name for weight in problem.model.weights),
        layers=layers,
        dead=tuple(np.flatnonzero(~live).tolist()),
        gradient=gradient,
        shots=shots,
        available=each and each * len(problem.features),
        basis=basis,
    )


def _measure(
    problem: CircuitProblem,
    where: np.ndarray,
    members: list[np.ndarray],
    samples: int,
    runs: float,
    rng: np.random.Generator,
    executor: Executor | None,
    progress: bool | None,
) -> np.ndarray:
    """For each layer's `members`, the mean square of a derivative and the variance that one shot gives it."""
    exact = ideal_objective(problem, rng, executor)
    sampled = ideal_objective(problem, rng, executor, _PROBE_SHOTS)
    live = np.flatnonzero(exact.info.live)
    # Unlike an exact gradient, a sampled one takes a run for each gate that it shifts.
    affordable = runs / len(members) / exact.info.occurrences[live].mean()
    probes = int(np.clip(affordable, 1, _MOST_PROBES))
    draws = int(np.clip(affordable / probes, 1, math.ceil(_MOST_DRAWS / len(where))))
    sums, counts = np.zeros((2, 2, problem.size))
    for x in progress_bar(progress, iterable=where, desc="Model check", unit=" points"):
        some = draw_batch(exact.info.samples, samples, rng)
        sums[0, live] += exact.measure(Request(x, live, ParameterShift(curvature=False), some)).gradient ** 2
        counts[0, live] += 1
        probed = np.sort(np.concatenate([rng.permutation(layer)[:probes] for layer in members]))
        request = Request(x, probed, ParameterShift(), rng.integers(exact.info.samples, size=draws))
        noisy, true = (each.measure(request).sample_gradients for each in (sampled, exact))
        sums[1, probed] += _PROBE_SHOTS * ((noisy - true) ** 2).mean(axis=0)
        counts[1, probed] += 1
    with np.errstate(invalid="ignore"):
        return np.column_stack(
            [sums[:, layer].sum(axis=1) / counts[:, layer].sum(axis=1) for layer in members]
        )


def _rounded(shots: float) -> str:
    """Two digits, which is about what the estimate is good for."""
    return f"{float(f'{shots:.2g}'):,.0f}" if shots < 1e9 else f"{shots:.1e}"


def _layers(numbers: list[int]) -> str:
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"layers {numbers[0]} to {numbers[-1]}"
    return f"layer{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
