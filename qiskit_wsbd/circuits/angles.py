"""From features and weights to the slots' angles, and from the slots' derivatives back to the weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.circuit import Parameter

from .expressions import Expression, Formula, Polynomial, formula_of, parameters_of


@dataclass(frozen=True)
class ShiftPlan:
    """Which slots to shift for some active weights, and how to add their derivatives up.

    A *link* is one weight's part in one slot. Links are sorted by weight.

    Attributes:
        slots: The distinct slots to shift.
        links: Indices of the links concerned.
        columns: For each of them, its slot's position in `slots`.
        owners: Positions, among the active weights, of those that have links.
        starts: For each owner, the position of its first link.
        size: The number of active weights.
        plain: Whether slot i is simply active weight i, plus a constant.
    """

    slots: np.ndarray
    links: np.ndarray
    columns: np.ndarray
    owners: np.ndarray
    starts: np.ndarray
    size: int
    plain: bool

    def chain(self, by_slot: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Turn (samples, slots, …) into (samples, active, …), given `AngleMap.slopes`."""
        if self.plain:
            return by_slot
        by_link = by_slot[:, self.columns] * slopes.reshape(slopes.shape + (1,) * (by_slot.ndim - 2))
        by_weight = np.zeros((len(by_slot), self.size, *by_slot.shape[2:]))
        if len(self.links):
            by_weight[:, self.owners] = np.add.reduceat(by_link, self.starts, axis=1)
        return by_weight


class AngleMap:
    """The angle of every slot, as a function of a sample's features and the weights.

    Attributes:
        link_slot: The slot of each link.
        link_weight: The weight of each link, ascending.
        link_slope: d(angle)/d(weight) of each link, or NaN where that is not a constant.
        encoded_slots: The slots that depend on features alone.
    """

    def __init__(
        self, expressions: Sequence[Expression], inputs: Sequence[Parameter], weights: Sequence[Parameter]
    ) -> None:
        columns = {parameter: i for i, parameter in enumerate([*inputs, *weights])}
        if unknown := {p.name for e in expressions for p in parameters_of(e) if p not in columns}:
            raise ValueError(
                f"The circuit's parameters {sorted(unknown)} are neither inputs nor weights. Assign them."
            )
        first = self._inputs = len(inputs)
        self.size = len(weights)
        self._offset = np.zeros(len(expressions))
        self._encoded: dict[int, Formula] = {}
        self._general: dict[int, Formula] = {}
        links: list[tuple[int, int, Callable[..., Any]]] = []
        for slot, expression in enumerate(expressions):
            formula = formula_of(expression, columns)
            slopes = {column: formula.derivative(column) for column in formula.columns if column >= first}
            links += [(column - first, slot, slope) for column, slope in slopes.items()]
            affine = len(slopes) == len(formula.columns) and not any(
                map(math.isnan, map(_constant, slopes.values()))
            )
            if affine and isinstance(formula, Polynomial):
                self._offset[slot] = formula.constant
            elif slopes:
                self._general[slot] = formula
            else:
                self._encoded[slot] = formula
        links.sort(key=lambda link: link[:2])
        self.link_weight = np.array([link[0] for link in links], dtype=np.intp)
        self.link_slot = np.array([link[1] for link in links], dtype=np.intp)
        self.link_slope = np.array([_constant(slope) for *_, slope in links])
        self.encoded_slots = np.array(list(self._encoded), dtype=np.intp)
        # Those of a feature map are mostly neighbours, and a slice is written several times faster.
        start, count = next(iter(self._encoded), 0), len(self._encoded)
        neighbours = max(self._encoded, default=0) < start + count
        self._encoded_at = slice(start, start + count) if neighbours else self.encoded_slots
        self._slopes = [link[2] for link in links]

        # Affine slots are summed in rounds, each with at most one weight a slot: one round, nearly always.
        self._rounds: list[tuple[np.ndarray, np.ndarray]] = []
        left = np.flatnonzero(~np.isin(self.link_slot, list(self._general)))
        while len(left) or not self._rounds:
            slots, chosen = np.unique(self.link_slot[left], return_index=True)
            source, slope = np.zeros(len(expressions), dtype=np.intp), np.zeros(len(expressions))
            source[slots], slope[slots] = self.link_weight[left[chosen]], self.link_slope[left[chosen]]
            self._rounds.append((source, slope))
            left = np.delete(left, chosen)

    def encode(self, features: np.ndarray) -> np.ndarray:
        """Each sample as a zero, its features and the angles of `encoded_slots`, which never change."""
        samples = np.hstack(
            [np.zeros((len(features), 1)), features, np.empty((len(features), len(self._encoded)))]
        )
        columns = list(features.T)
        for i, formula in enumerate(self._encoded.values(), 1 + self._inputs):
            samples[:, i] = formula(columns)
        if not np.isfinite(samples).all():
            row = int(np.argwhere(~np.isfinite(samples))[0, 0])
            raise ValueError(
                f"The feature map gives no real angle for sample {row}, {features[row].tolist()}. "
                "Scale the features into its domain."
            )
        return samples

    def __call__(self, points: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """The angles as (…, slots). The leading axes of `points` and the encoded `samples` broadcast."""
        angles = self._offset
        for source, slope in self._rounds:
            angles = angles + (points.take(source, axis=-1) * slope if self.size else 0.0)
        angles = angles + samples[..., :1]
        if self._encoded:
            angles[..., self._encoded_at] = samples[..., 1 + self._inputs :]
        if self._general:
            values = self._columns(points, samples)
            for slot, formula in self._general.items():
                angles[..., slot] = formula(values)
            if not np.isfinite(angles).all():
                raise ValueError("A gate's expression has no real value at these weights. Give `bounds`.")
        return angles

    def _columns(self, points: np.ndarray, samples: np.ndarray) -> list[np.ndarray]:
        return [*np.moveaxis(samples[..., 1 : 1 + self._inputs], -1, 0), *np.moveaxis(points, -1, 0)]

    @cached_property
    def input_slots(self) -> np.ndarray:
        """The slots that a feature enters."""
        formulas = self._encoded | self._general
        return np.array([s for s, f in formulas.items() if min(f.columns) < self._inputs], dtype=np.intp)

    def chain_inputs(self, by_slot: np.ndarray, x: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Turn derivatives by `input_slots`, as (samples, those slots), into (samples, inputs)."""
        by_input, values = np.zeros((len(samples), self._inputs)), self._columns(x, samples)
        for slot, derivative in zip(self.input_slots.tolist(), by_slot.T, strict=True):
            formula = self._encoded.get(slot) or self._general[slot]
            for column in (column for column in formula.columns if column < self._inputs):
                by_input[:, column] += derivative * formula.derivative(column)(values)
        return by_input

    def plan(self, active: np.ndarray, usable: np.ndarray) -> ShiftPlan:
        """The plan for the `active` weights, shifting only links marked in `usable`."""
        position = np.full(self.size, -1)
        position[active] = np.arange(len(active))
        links = np.flatnonzero((position[self.link_weight] >= 0) & usable)
        owner, slots = position[self.link_weight[links]], self.link_slot[links]
        own = np.arange(len(links))
        single = len(links) == len(active) and (owner == own).all()
        if single and len(self._rounds) == 1 and not self._general:
            return ShiftPlan(
                slots, links, own, own, own, len(active), bool((self.link_slope[links] == 1).all())
            )
        distinct, columns = np.unique(slots, return_inverse=True)
        owners, starts = np.unique(owner, return_index=True)
        return ShiftPlan(distinct, links, columns, owners, starts, len(active), plain=False)

    def slopes(self, plan: ShiftPlan, x: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """d(angle)/d(weight) of the plan's links, as (samples or 1, links)."""
        slopes = self.link_slope[plan.links][None]
        if self._general:
            slopes = np.repeat(slopes, len(samples), axis=0)
            values = self._columns(x, samples)
            for i in np.flatnonzero(np.isnan(slopes[0])):
                slopes[:, i] = self._slopes[plan.links[i]](values)
        return slopes


def _constant(slope: Callable[..., Any]) -> float:
    return slope.constant if isinstance(slope, Polynomial) and not slope.terms else math.nan
