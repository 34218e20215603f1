"""Layerwise learning."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from .. import checks
from ..problems.base import Objective
from ..problems.bounds import Bounds
from ..problems.objective import CircuitObjective
from ..training.loop import Plan
from ..training.stages import GrowingCircuit, Stages
from .base import SHARED, BaseOptimizer
from .wsbd import WSBD

# Without a `window` from the user, a stage has at least this many, since nothing is frozen in the first.
_LEAST_WINDOWS = 5


class Layerwise(BaseOptimizer):
    """Grows a circuit a few layers at a time, then trains its partitions in turn.

    This is the method of Skolik et al. (arXiv:2006.14904). See `BaseOptimizer` for the keywords shared with
    `WSBD`: `maxiter`, `budget`, `batch_size`, `shots`, `seed`, `callback`, `progress`, `checkpoint`,
    `executor` and `simulator`. `maxiter` counts the steps of both phases.

    Args:
        step: What trains a stage: a Qiskit `GradientDescent`, `ADAM` or `SPSA`, whose own `maxiter` limits
            phase II; your own `Step`; or a `WSBD`, which then freezes within each stage and passes on its
            shared keywords. By default, `WSBD()`.
        start_layers: The layers of the first stage (the paper's s).
        add_layers: The layers that each later stage adds (p).
        trainable_layers: How many of the last layers a later stage trains (q). By default, `add_layers`.
        epochs: The passes over the data in a stage. Without a `batch_size`, each is one step.
        partition: The share of the layers that phase II trains at a time (r).
        layers: The number of equal, consecutive layers; the layer of each parameter; or for each layer, a
            list of parameter indices. By default they are found from the circuit.
        grow: Whether to run phase I, which starts from zero and ignores the initial point. By default it
            runs unless the fit is a warm start. Give False to refine angles of your own.
    """

    def __init__(
        self,
        step: Any = None,
        *,
        start_layers: int = 2,
        add_layers: int = 2,
        trainable_layers: int | None = None,
        epochs: int = 20,
        partition: float = 0.5,
        layers: int | Sequence[int] | Sequence[Sequence[int]] | None = None,
        grow: bool | None = None,
        **shared: Any,
    ) -> None:
        self._wsbd = step if isinstance(step, WSBD) else None
        if self._wsbd is not None:
            inherited = self._wsbd.settings
            shared = {name: inherited[name] for name in SHARED} | shared
            step, self.prune = shared.pop("step"), self._wsbd.prune
        elif misplaced := (shared.keys() & WSBD._defaults()) - SHARED.keys():
            name = min(misplaced)
            raise TypeError(
                f"{name}={shared[name]!r} is a setting of WSBD. Write Layerwise(WSBD(step, {name}=...))."
            )
        super().__init__(step, **shared)
        self.start_layers = checks.count("start_layers", start_layers)
        self.add_layers = checks.count("add_layers", add_layers)
        self.trainable_layers = checks.optional_count("trainable_layers", trainable_layers)
        self.epochs = checks.count("epochs", epochs)
        self.partition = checks.share("partition", partition, 0)
        self.layers = _checked_layers(layers)
        self.grow = None if grow is None else checks.flag("grow", grow)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that build an equal optimizer."""
        return super().settings | {"step": self._wsbd or self.step}

    def _changed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Keywords that came from the old step, or from nowhere, are left for a new step to give."""
        inherited = self._wsbd.settings if self._wsbd else SHARED
        passed_on = [name for name in SHARED if name != "step" and self.settings[name] == inherited[name]]
        return {name: value for name, value in self.settings.items() if name not in passed_on} | settings

    def _plan(self, objective: Objective, x0: np.ndarray, bounds: Bounds | None, warm: bool) -> Plan:
        # AdaptVQE goes on from its last result too, with one parameter more.
        last, info = self.last_result, objective.info
        continues = warm or (last is not None and last.nit > 0 and np.array_equal(last.x, x0[: len(last.x)]))
        growing = not continues if self.grow is None else self.grow
        layer = self._layer_of_each(objective)
        depth = int(layer.max()) + 1
        zero = np.zeros(info.size) if bounds is None else bounds.project(np.zeros(info.size))
        steps = self.epochs * math.ceil(info.samples / (self.batch_size or info.samples))

        ends = [*range(self.start_layers, depth, self.add_layers), depth]
        starts = [0, *(end - (self.trainable_layers or self.add_layers) for end in ends[1:])]
        growth = [(start <= layer) & (layer < end) for start, end in zip(starts, ends, strict=True)]
        partition = layer // math.ceil(round(self.partition * depth, 9) or 1)
        partitions = [info.live & (partition == number) for number in np.unique(partition[info.live])]
        grown, notes = None, []
        if growing:
            notes.append("Phase I started from zero. To start from the initial point, give grow=False.")
        if growing and isinstance(objective, CircuitObjective):
            grown = GrowingCircuit(objective, np.searchsorted(ends, layer, side="right"), zero)
            if grown.growth.stays:
                notes.append(
                    "Layers not yet added stayed in the circuit at zero, since they change its outputs."
                )

        wsbd = self._wsbd or WSBD(freeze_fraction=None if self.step is None else 0)
        plan = wsbd._plan(objective, x0, bounds, warm)
        window = wsbd.window or max(1, min(plan.schedule.window, steps // _LEAST_WINDOWS))
        return replace(
            plan,
            stages=Stages(objective, partitions, growth, grown, steps, first=0 if growing else len(growth)),
            schedule=replace(plan.schedule, window=window),
            x0=zero if growing else x0,
            warm=warm and not growing,
            explore=growing,
            notes=tuple(notes),
        )

    def _layer_of_each(self, objective: Objective) -> np.ndarray:
        size = objective.size
        if self.layers is None:
            if objective.model is None:
                raise ValueError(
                    "This loss is a black box, so its layers cannot be found. Give layers=, such as the "
                    f"number of equal layers that its {size} parameters form."
                )
            return objective.model.layers
        if isinstance(self.layers, int):
            if size % self.layers:
                raise ValueError(
                    f"layers={self.layers} does not divide the {size} parameters. Give a divisor, or a list "
                    "of parameter indices for each layer."
                )
            return np.arange(size) // (size // self.layers)
        if len(self.layers) != size:
            raise ValueError(
                f"layers covers {len(self.layers)} parameters, but there are {size}. Give each a layer."
            )
        return np.unique(self.layers, return_inverse=True)[1]


def _checked_layers(layers: Any) -> int | list[int] | None:
    """`layers` as a count, or as the layer of each parameter."""
    if layers is None or isinstance(layers, Integral):
        return checks.optional_count("layers", layers)
    try:
        entries = [np.asarray(entry) for entry in layers]
    except (TypeError, ValueError):
        entries = []
    shapes = {entry.ndim if entry.dtype.kind in "iu" else None for entry in entries}
    if shapes not in ({0}, {1}) or isinstance(layers, dict | set):
        raise TypeError(
            f"layers={layers!r} is not understood. Give the number of layers, the layer of each parameter as "
            "an integer, or a list of parameter indices for each layer."
        )
    if shapes == {0}:
        return [int(entry) for entry in entries]
    indices = np.concatenate(entries)
    if not np.array_equal(np.sort(indices), np.arange(len(indices))):
        raise ValueError(
            f"layers={layers!r} repeats or skips a parameter. List each index from 0 on in exactly one layer."
        )
    return np.repeat(range(len(entries)), list(map(len, entries)))[np.argsort(indices)].tolist()
