"""The one objective for every circuit: shift rules give the outputs' derivatives, the chain rule the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..circuits.angles import ShiftPlan
from ..circuits.readout import Observables
from ..cost import Cost
from ..runners.base import Readings
from ..runners.connection import Connection
from ..runners.metering import Meter
from .base import Info, Measurement, Objective, Request
from .compiled import CompiledModel
from .model import Model
from .problem import CircuitProblem
from .shifts import Expansion, ForwardDifference, ParameterShift, Points, Stencil

# The forward difference that balances rounding against curvature for angles in double precision.
_NUDGE = 3e-8


class CircuitObjective(Objective):
    """A problem on its compiled model.

    Args:
        links: Which of `model.angles`' links are worth a shift. With None, all are, and no weight is dead.
    """

    model: Model

    def __init__(self, problem: CircuitProblem, compiled: CompiledModel, links: np.ndarray | None) -> None:
        self.problem, self.compiled, self.links = problem, compiled, links
        self.model, self.meter = problem.model, compiled.connection.meter
        self._samples, angles = problem.samples, problem.model.angles
        self._usable = np.ones(len(angles.link_slot), bool) if links is None else links
        self._last_plan: tuple[bytes, ShiftPlan] | None = None
        occurrences = np.bincount(angles.link_weight[self._usable], minlength=problem.size)
        self.info = Info(
            capabilities=compiled.runner.capabilities,
            live=(occurrences > 0) | (links is None),
            occurrences=occurrences,
            periodic=problem.model.periodic,
            samples=len(problem.features),
            bases=problem.readout.bases,
            cones=compiled.shared.weights if compiled.shared else None,
            basis_norms=_basis_norms(compiled),
            prices=compiled.runner.tariff.prices,
            linear=problem.loss.linear,
            affine=not np.isnan(angles.link_slope[self._usable]).any(),
            scale=problem.readout.scale
            * (float(np.abs(problem.targets).max()) if problem.loss.linear else 1),
        )

    @classmethod
    def of(
        cls,
        problem: CircuitProblem,
        meter: Meter | None = None,
        rng: np.random.Generator | None = None,
        *,
        prune: bool = True,
        **execution: Any,
    ) -> CircuitObjective:
        """Compile `problem`, with these changes to its `execution`.

        With `prune`, idle gates are left out, and shifts share circuits where they can.
        """
        changed = replace(problem.execution, **execution)
        connection = Connection(changed, meter or Meter(), np.random.default_rng(rng))
        compiled = CompiledModel(problem.model, connection, share=prune)
        return cls(problem, compiled, problem.model.live_links if prune else None)

    @property
    def frequencies(self) -> np.ndarray:
        return self.problem.frequencies

    @property
    def constant_loss(self) -> float:
        return self.problem.constant_loss

    @property
    def sample_order(self) -> np.ndarray:
        return self.problem.sample_order

    @property
    def notes(self) -> tuple[str, ...]:
        return self.info.capabilities.notes

    def price(self, request: Request) -> Cost:
        rule, compiled, copies, repeats = request.rule, self.compiled, request.copies, request.repeats
        tariff = compiled.runner.tariff if isinstance(rule, Points) else compiled.shift_tariff
        if isinstance(rule, Stencil):
            rows = int(compiled.copies(request.active, rule.offsets.shape[1], repeats, copies).sum())
        else:
            if isinstance(rule, Points):
                rows = len(rule.offsets)
            elif isinstance(rule, ForwardDifference) and self.info.capabilities.precise:
                rows = self.info.rows(request.active) + repeats
            else:
                rows = compiled.rows(self._plan(request.active).slots) + repeats
            rows = rows if copies is None else rows // len(copies) * int(copies.sum())
        if copies is not None and copies.shape[1] > 1:
            tariff = tariff.by_basis()
        samples = self.info.samples if request.batch is None else len(request.batch)
        return tariff.price(samples * rows, self._shots(request))

    def for_free(self, points: np.ndarray) -> Measurement | None:
        return self._answer(Request.at(points)) if self.info.capabilities.built_in else None

    def _answer(self, request: Request) -> Measurement:
        rule, x, active, shots = request.rule, request.x, request.active, self._shots(request)
        can, compiled, repeats = self.info.capabilities, self.compiled, request.repeats
        if isinstance(rule, Points):
            return self._losses(request, shots)
        if isinstance(rule, ForwardDifference) and can.precise and not can.built_in:
            # The built-in simulator reaches the same numbers by its adjoint pass.
            nudges = np.full((1, 1, len(active)), _NUDGE)
            rule = Stencil(nudges, 1 / nudges)
        elif isinstance(rule, ParameterShift) and not rule.curvature:
            return self._gradient(request, shots, rule.variances)
        samples, targets = self._data(request.batch)
        if isinstance(rule, Stencil):
            found = compiled.differenced(x, samples, active, rule, shots, repeats, request.copies)
        else:
            options = {}
            if isinstance(rule, ParameterShift):
                options = {"second": self.info.linear, "light_cones": rule.light_cones}
            found = compiled.shifted(
                x, samples, self._plan(active), shots, repeats, request.copies, **options
            )
        return self._quadratic_model(found, targets, shots and shots * repeats)

    def _losses(self, request: Request, shots: int | None) -> Measurement:
        points, losses, variance = request.points, [], 0.0
        for samples, targets in self._pieces(
            request.batch, len(points) * len(self.model.lowered.expressions)
        ):
            outputs = self.compiled.outputs(points, samples, shots, request.copies)
            piece, spread = self._loss_of(outputs, targets, shots)
            losses.append(piece)
            variance += spread
        return _measurement(losses, variance + np.zeros(len(points)))

    def _gradient(self, request: Request, shots: int | None, variances: bool) -> Measurement:
        plan, loss, readout = self._plan(request.active), self.problem.loss, self.model.readout
        losses, gradients, noise, variance = [], [], 0.0, 0.0
        for samples, targets in self._pieces(request.batch, len(plan.slots) * readout.size):

            def slope(outputs: np.ndarray, targets: np.ndarray = targets) -> np.ndarray:
                return loss.slope(loss.guard(outputs, shots, readout), targets)

            outputs, products, _ = self.compiled.vjp(request.x, samples, slope, plan, shots, request.copies)
            # On a small circuit, each NumPy call here is a few percent of a step.
            gradients.append(products.mean[0] if len(samples) == 1 else products.mean.sum(axis=0))
            if variances:
                piece, spread = self._loss_of(outputs, targets, shots)
                noise, variance = noise + products.variance.sum(axis=0), variance + spread
            else:
                piece = loss.value(loss.guard(outputs.mean, shots, readout), targets)
                noise = variance = math.nan
            losses.append(piece[None])
        found = _measurement(losses, variance)
        count = found.samples
        found.gradient = gradients[0] if count == 1 else sum(gradients) / count
        found.gradient_variance = noise / count**2
        return found

    def _quadratic_model(self, expansion: Expansion, targets: np.ndarray, shots: int | None) -> Measurement:
        """The chain rule, with Gauss-Newton curvature where the loss is not linear."""
        (outputs, first, second, basis_variance), loss, count = expansion, self.problem.loss, len(targets)
        losses, variance = self._loss_of(outputs, targets, shots)
        found = _measurement([losses[None]], variance)
        found.basis_variance = basis_variance
        slope, curvature = loss.expand(loss.guard(outputs.mean, shots, self.model.readout), targets)
        slope, squares = slope[:, :, None], (slope * slope / count**2)[:, :, None]
        found.sample_gradients = (first.mean @ slope)[:, :, 0]
        found.gradient = found.sample_gradients.sum(axis=0) / count
        found.gradient_variance = (first.variance @ squares).sum(axis=0)[:, 0]
        if not loss.linear:
            factor = first.mean.swapaxes(1, 2) * np.sqrt(curvature / count)[:, :, None]
            found.factor = factor = factor.reshape(curvature.size, len(found.gradient))
            found.curvature = np.einsum("rk,rk->k", factor, factor)
        elif second is not None:
            found.curvature = (second.mean @ slope).sum(axis=0)[:, 0] / count
            found.curvature_variance = (second.variance @ squares).sum(axis=0)[:, 0]
        return found

    def _loss_of(self, outputs: Readings, targets: np.ndarray, shots: int | None) -> tuple[np.ndarray, Any]:
        """Each sample's loss, and the sum of their variances to first order in the noise."""
        loss, readout = self.problem.loss, self.model.readout
        guarded = loss.guard(outputs.mean, shots, readout)
        if not shots:
            return loss.value(guarded, targets), 0.0
        return loss.value(guarded, targets), readout.variance_of(
            loss.slope(guarded, targets), *outputs, shots
        )

    def _shots(self, request: Request) -> int | None:
        can = self.info.capabilities
        if request.shots is None or can.shots is None:
            return can.shots
        return min(max(int(request.shots), can.least_shots), can.shots)

    def _data(self, batch: np.ndarray | slice | None) -> tuple[np.ndarray, np.ndarray]:
        if batch is None:
            return self._samples, self.problem.targets
        return self._samples[batch], self.problem.targets[batch]

    def _pieces(self, batch: np.ndarray | None, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The batch's data, whole for a primitive and in pieces for the built-in simulator."""
        count = self.info.samples if batch is None else len(batch)
        length = self.compiled.piece(count, width + 1)
        if count <= length:
            yield self._data(batch)
            return
        for start in range(0, count, length):
            piece = slice(start, start + length)
            yield self._data(piece if batch is None else batch[piece])

    def _plan(self, active: np.ndarray) -> ShiftPlan:
        key = active.tobytes()  # a window keeps the same set for many steps
        if self._last_plan is None or self._last_plan[0] != key:
            self._last_plan = key, self.model.angles.plan(active, self._usable)
        return self._last_plan[1]


def _basis_norms(compiled: CompiledModel) -> np.ndarray:
    readout = compiled.model.readout
    if (
        compiled.runner.capabilities.noise != "shots"
        or readout.size > 1
        or readout.bases == 1
        or compiled.shared
    ):
        return np.ones(1)
    assert isinstance(readout, Observables)
    return np.array([np.linalg.norm(part.coeffs) for part in readout.parts])


def _measurement(pieces: list[np.ndarray], summed_variance: Any) -> Measurement:
    losses = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
    return Measurement(losses, np.array(summed_variance / losses.shape[1] ** 2, ndmin=1))
