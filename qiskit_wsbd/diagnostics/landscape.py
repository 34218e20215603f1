"""The loss over a plane of two parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..adapters import problem_of
from ..problems.base import Request
from ..training.progress import progress_bar
from .drawing import named, panels
from .ideal import generator, ideal_objective, point

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Landscape:
    """The exact loss on a grid.

    Attributes:
        parameters: The indices of the two parameters.
        x: The values of the first.
        y: The values of the second.
        loss: (y, x), as Matplotlib takes it.
        at: The point in the middle of the grid.
    """

    parameters: tuple[int, int]
    x: np.ndarray
    y: np.ndarray
    loss: np.ndarray
    at: np.ndarray

    def __repr__(self) -> str:
        low, high = self.loss.min(), self.loss.max()
        return f"<Landscape over parameters {self.parameters}: loss from {low:.4g} to {high:.4g}>"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw it as a colour map."""
        return plot_landscapes(self, ax)[0]


def loss_landscape(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    parameters: Sequence[int] = (0, 1),
    at: Any = None,
    span: float = math.pi,
    resolution: int = 41,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Landscape:
    """The exact loss as two parameters vary and the others stay. The model's primitive is not used.

    Args:
        model: A classifier or regressor, a VQE, SamplingVQE or QAOA, an `Energy` or a `Problem`.
        X: A model's features, or an eigensolver's operator.
        y: A model's labels or targets.
        parameters: The indices of the two parameters.
        at: The middle of the grid, such as `result.x`. By default a random point in [0, 2π).
        span: How far each of the two goes either way.
        resolution: The points along each side.
        seed: Makes the random point repeatable.
        executor: A `concurrent.futures.Executor` to spread the circuits over.
        progress: Whether to show a progress bar. By default long scans do, unless output is piped.
    """
    resolution, rng = checks.count("resolution", resolution, 2), generator(seed)
    if not isinstance(span, Real) or not 0 < float(span) < math.inf:
        raise ValueError(f"span={span!r} is out of range. Give a positive, finite angle.")
    objective = ideal_objective(problem_of(model, X, y), rng, executor)
    size = objective.size
    pair = list(parameters) if np.ndim(parameters) == 1 else []
    if len(pair) != 2 or not all(isinstance(i, Integral) and -size <= i < size for i in pair):
        raise ValueError(f"parameters={parameters!r} is not valid. Give two indices below {size}.")
    first, second = (int(index) % size for index in pair)
    if first == second:
        raise ValueError(f"parameters={parameters!r} names one parameter twice. Give two different ones.")
    middle = rng.uniform(0, math.tau, size) if at is None else point(at, size)
    across, up = middle[[first, second], None] + np.linspace(-span, span, resolution)
    points = np.tile(middle, (resolution, 1))
    points[:, first] = across
    rows = []
    for value in progress_bar(progress, iterable=up, desc="Landscape", unit=" rows"):
        points[:, second] = value
        rows.append(objective.measure(Request.at(points)).losses)
    return Landscape((first, second), across, up, np.array(rows), middle)


def plot_landscapes(
    landscapes: Landscape | Sequence[Landscape] | Mapping[str, Landscape], ax: Any = None
) -> list[Axes]:
    """Draw landscapes side by side, on one colour scale. The keys of a dict become titles."""
    titled = named("landscapes", landscapes, lambda item: isinstance(item, Landscape), "a Landscape")
    found = panels(ax, 1, len(titled), (4.6, 3.8))
    from matplotlib.colors import Normalize

    scale = Normalize(min(s.loss.min() for s in titled.values()), max(s.loss.max() for s in titled.values()))
    for axes, (title, landscape) in zip(found, titled.items(), strict=True):
        mesh = axes.pcolormesh(landscape.x, landscape.y, landscape.loss, norm=scale, shading="nearest")
        axes.plot(*landscape.at[list(landscape.parameters)], "w+")
        first, second = landscape.parameters
        axes.set(xlabel=f"Parameter {first}", ylabel=f"Parameter {second}")
        axes.set_title(title, parse_math=False)
    found[0].figure.colorbar(mesh, ax=found, label="Loss")
    return found
