"""A model on a runner: its outputs and their derivatives, by the cheapest rows that give them."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..circuits.angles import ShiftPlan
from ..circuits.colouring import is_wide
from ..circuits.lowering import LoweredCircuit, qubits_of
from ..runners.base import Cotangent, Readings, Runner, displaced, pooled, products, repeated
from ..runners.connection import Connection
from ..runners.tariff import Tariff
from ..runners.variance_reduction import SharingRunner
from .model import Model
from .parts import Parts
from .shifts import SLOT_RULE, Expansion, Stencil

# To read light cones, the built-in simulator keeps a table as large as the state for each part.
_CONE_QUBITS = 14
# It takes a large job in pieces of about this many numbers, to bound memory.
_PIECE = 1 << 21


class CompiledModel:
    """A model on a runner. Each method is one job.

    Everywhere, `samples` comes from `model.angles.encode(features)`, and `plan` from `model.angles.plan`.

    Args:
        circuit: Replaces the model's by a part of it that has the same outputs.
        share: Whether shifts that reach no common term may share a circuit.
    """

    def __init__(
        self, model: Model, connection: Connection, circuit: LoweredCircuit | None = None, share: bool = True
    ) -> None:
        self.model, self.connection, self._share = model, connection, share
        self.runner = connection.runner(circuit or model.lowered, model.readout)

    @cached_property
    def shared(self) -> Parts | None:
        """The readout's parts, if shifts share circuits."""
        # Whole outcomes need the whole state, and a table of its size for each part.
        tabled = self.model.readout.best is not None and self._too_wide_for_tables
        parts = self._parts if self._share and is_wide(self.model.lowered) and not tabled else None
        return parts if parts and parts.slots.colours is not None else None

    @property
    def shift_tariff(self) -> Tariff:
        """What prices the rows of a derivative."""
        if self.shared and not self._by_adjoint(self.runner.capabilities.shots):
            return self.shared.runner.tariff
        return self.runner.tariff

    def piece(self, samples: int, width: int) -> int:
        """How many of `samples` to run at once, if each takes `width` numbers besides its angles."""
        if not self.runner.capabilities.built_in:
            return samples
        return max(1, _PIECE // (width + len(self.model.lowered.expressions)))

    def rows(self, slots: np.ndarray) -> int:
        """The shifted rows that a sample takes for the derivatives by `slots`."""
        return 2 * (self.shared.slots.count(slots) if self.shared else len(slots))

    def copies(self, active: np.ndarray, sides: int, repeats: int, copies: np.ndarray | None) -> np.ndarray:
        """How often `differenced` runs each row of a sample."""
        copies = np.ones((1, 1), int) if copies is None else copies
        copies = np.broadcast_to(copies, (sides * len(active) + repeats, copies.shape[1]))
        return self.shared.merged(active, sides, copies) if self.shared else copies

    def outputs(
        self, points: np.ndarray, samples: np.ndarray, shots: int | None, copies: np.ndarray | None = None
    ) -> Readings:
        """The outputs at each of (points, weights), as (points, samples, outputs)."""
        if copies is not None and len(copies) > 1:
            copies = np.repeat(copies, len(samples), axis=0)
        rows = _rows(self.model.angles(points[:, None], samples))
        if copies is not None and copies.shape[1] == 1:
            found = repeated(self.runner, rows, shots, copies)
        else:
            found = self._runner(copies).run(rows, shots)
        shape = len(points), len(samples), self.model.readout.size
        return Readings(found.mean.reshape(shape), found.variance.reshape(shape))

    def vjp(
        self,
        x: np.ndarray,
        samples: np.ndarray,
        cotangent: Cotangent,
        plan: ShiftPlan,
        shots: int | None,
        copies: np.ndarray | None = None,
        by_inputs: bool = False,
    ) -> tuple[Readings, Readings, np.ndarray | None]:
        """The outputs, and each sample's vector-Jacobian product by the planned weights and by its inputs."""
        angles, slots, inputs = self.model.angles, plan.slots, None
        opaque = [gate for gate in self.runner.circuit.gates if gate.opaque] if by_inputs else []
        if by_inputs:
            simulated = self.runner.capabilities.built_in
            if not all(g.preparation and (simulated or not len(g.preparation.slots)) for g in opaque):
                raise ValueError(
                    "Derivatives by inputs need a circuit of unitary gates with known matrices, or an "
                    "amplitude encoding on the built-in simulator."
                )
            slots = np.concatenate([slots, np.setdiff1d(angles.input_slots, slots)])
        if self.shared and not self._by_adjoint(shots) and not opaque:  # amplitudes have no cones
            outputs, jacobian, *_ = self.shared.shifted(angles(x, samples), slots, shots, 1)
            by_slot = products(jacobian, cotangent(outputs.mean))
        else:
            outputs, by_slot = self._runner(copies).vjp(angles(x, samples), slots, shots, cotangent)
        if by_inputs:
            order = np.argsort(slots)
            columns = order[np.searchsorted(slots, angles.input_slots, sorter=order)]
            inputs = angles.chain_inputs(by_slot.mean[:, columns], x, samples)
            by_slot = Readings(*(part[:, : len(plan.slots)] for part in by_slot))
        return outputs, self._chained(by_slot, plan, x, samples), inputs

    def shifted(
        self,
        x: np.ndarray,
        samples: np.ndarray,
        plan: ShiftPlan,
        shots: int | None,
        repeats: int = 1,
        copies: np.ndarray | None = None,
        *,
        second: bool = False,
        light_cones: bool = False,
    ) -> Expansion:
        """The outputs and their derivatives by the planned weights, by parameter shift of each gate."""
        runner, job = self._runner(copies), (self.model.angles(x, samples), plan.slots, shots, repeats)
        if self.shared and (second or not self._by_adjoint(shots)):
            found = self.shared.shifted(*job)
        elif light_cones and copies is None and self._quieter:
            found = self._quieter.shifted(*job)
        else:
            found = SLOT_RULE.apply(runner.shifted(*job)) if second else Expansion(*runner.jacobian(*job))
        curvature = self._chained(found.second, plan, x, samples, 2) if second and found.second else None
        if curvature and len(plan.links) > len(plan.owners):
            # The gates of a weight share the unshifted row, so its noise adds up before it is squared.
            squares = self.model.angles.slopes(plan, x, samples) ** 2
            ones = np.ones((len(samples), len(plan.slots), 1))
            cross = plan.chain(ones, squares) ** 2 - plan.chain(ones, squares**2)
            curvature.variance[...] += cross * found.outputs.variance[:, None]
        return Expansion(found.outputs, self._chained(found.first, plan, x, samples), curvature)

    def differenced(
        self,
        x: np.ndarray,
        samples: np.ndarray,
        active: np.ndarray,
        stencil: Stencil,
        shots: int | None,
        repeats: int = 1,
        copies: np.ndarray | None = None,
    ) -> Expansion:
        """The outputs and their derivatives by the `active` weights, each moved whole."""
        parts = self.shared or (self._quieter if stencil.light_cones else None)
        points = displaced(
            x[None], active, stencil.offsets, repeats, parts.weights.rows(active) if parts else None
        )
        rows, runner = _rows(self.model.angles(points, samples[:, None])), self.runner
        if copies is not None and copies.shape[1] > 1:
            runs = np.tile(copies, (len(rows) // len(copies), 1))
            bases = Readings(*(part[:, :, 0] for part in runner.by_basis(rows, shots or 0, runs)))
            weights = np.ones(1) if stencil.basis_weights is None else stencil.basis_weights
            found = stencil.apply(pooled(bases, len(samples), repeats)).summed(
                weights, runner.readout.constants
            )
            one_shot = (bases.variance * runs * (shots or 0)).sum(axis=0) / (runs > 0).sum(axis=0)
            return found._replace(basis_variance=one_shot)
        if copies is not None:
            copies = self.copies(active, stencil.offsets.shape[1], repeats, copies)
        if parts:
            readings = pooled(parts.read(rows, shots, copies), len(samples), repeats)
            return stencil.apply_within(parts.weights, active, readings)
        return stencil.apply(pooled(repeated(runner, rows, shots, copies), len(samples), repeats))

    def _by_adjoint(self, shots: int | None) -> bool:
        """Whether the built-in simulator has a faster way to the same numbers."""
        return self.runner.capabilities.built_in and not shots

    def _chained(
        self, by_slot: Readings, plan: ShiftPlan, x: np.ndarray, samples: np.ndarray, order: int = 1
    ) -> Readings:
        if plan.plain:
            return by_slot
        slopes = self.model.angles.slopes(plan, x, samples) ** order
        return Readings(plan.chain(by_slot.mean, slopes), plan.chain(by_slot.variance, slopes**2))

    def _runner(self, copies: np.ndarray | None) -> Runner:
        return self.runner if copies is None else SharingRunner(self.runner, copies)

    @property
    def _too_wide_for_tables(self) -> bool:
        width = len(qubits_of(self.model.lowered.gates))
        return self.runner.capabilities.built_in and width > _CONE_QUBITS

    @cached_property
    def _parts(self) -> Parts | None:
        return Parts(*self.model.cones, self.runner, self.connection) if self.model.cones else None

    @cached_property
    def _quieter(self) -> Parts | None:
        """The readout's parts, if shifts share no circuits, but reading those cuts noise at no cost."""
        if (
            self.runner.capabilities.noise != "shots"
            or self._too_wide_for_tables
            or not (parts := self._parts)
        ):
            return None
        free = parts.slots.colours is None and parts.runner.tariff.bases == self.runner.tariff.bases
        return parts if free else None


def _rows(angles: np.ndarray) -> np.ndarray:
    return angles.reshape(angles.shape[0] * angles.shape[1], angles.shape[2])
