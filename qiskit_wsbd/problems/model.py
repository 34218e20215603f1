"""A circuit as a function of weights and inputs. It knows no data set and no loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from ..circuits.angles import AngleMap, ShiftPlan
from ..circuits.cones import light_cones
from ..circuits.layers import layer_of_each
from ..circuits.lowering import LoweredCircuit, lower
from ..circuits.pruning import effective_gates
from ..circuits.readout import Observables, Readout
from ..circuits.spectra import spectra
from ..runners.base import Cotangent, Readings, Runner, averaged, displaced, pooled
from ..runners.connection import Connection
from ..runners.variance_reduction import ConeRunner, SharingRunner
from .shifts import Expansion, Stencil, sinusoid

# To read light cones, the built-in simulator keeps a table as large as the state for each part.
_CONE_QUBITS = 14
_SLOT_RULE = sinusoid(np.ones(1), np.full(1, np.pi / 2))


@dataclass(frozen=True, eq=False)
class Model:
    """A circuit and what is read from it. Each analysis is made once, on first use.

    Attributes:
        circuit: As it would run, so already transpiled for a backend. Its final measurements are ignored.
        weights: The trained parameters, in the host's order. Some may be missing from the circuit.
        readout: The outputs.
        inputs: The parameters that take a sample's features, in column order.
    """

    circuit: QuantumCircuit
    weights: Sequence[Parameter]
    readout: Readout
    inputs: Sequence[Parameter] = ()

    @cached_property
    def lowered(self) -> LoweredCircuit:
        """The circuit with a slot for each variable angle."""
        return lower(self.circuit, self.weights)

    @cached_property
    def angles(self) -> AngleMap:
        """The slots' angles as a function of features and weights."""
        return AngleMap(self.lowered.expressions, self.inputs, self.weights)

    @cached_property
    def live_links(self) -> np.ndarray:
        """Which of a weight's parts in a slot can change the outputs."""
        gates = effective_gates(self.lowered.gates, self.readout, self.circuit.num_qubits)
        return np.isin(self.angles.link_slot, [gate.slot for gate in gates])

    @cached_property
    def layers(self) -> np.ndarray:
        """The layer of each weight."""
        return layer_of_each(self.lowered, self.angles)

    @cached_property
    def periodic(self) -> np.ndarray:
        """Which weights can be moved by 2π with no effect."""
        angles = self.angles
        broken = angles.link_weight[angles.link_slope != np.round(angles.link_slope)]
        return np.bincount(broken, minlength=len(self.weights)) == 0

    @cached_property
    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """Each weight's base frequency, and its number of harmonics if that is known and small, else 0."""
        return spectra(self.lowered, self.angles)

    @cached_property
    def cones(self) -> tuple[Observables, np.ndarray] | None:
        """The readout in parts, and those that each slot can change, if that cuts noise."""
        return light_cones(self.lowered, self.readout)


class CompiledModel:
    """A model on a runner. Each method is one job.

    Everywhere, `samples` comes from `model.angles.encode(features)`, and `plan` from `model.angles.plan`.
    `circuit` replaces the model's by a part of it that has the same outputs.
    """

    def __init__(self, model: Model, connection: Connection, circuit: LoweredCircuit | None = None) -> None:
        self.model, self.connection = model, connection
        self.runner = connection.runner(circuit or model.lowered, model.readout)

    def rows(self, slots: np.ndarray) -> int:
        """The shifted rows that a sample takes for the derivatives by `slots`."""
        return 2 * len(slots)

    def outputs(
        self, points: np.ndarray, samples: np.ndarray, shots: int | None, copies: np.ndarray | None = None
    ) -> Readings:
        """The outputs at each of (points, weights), as (points, samples, outputs)."""
        if copies is not None and len(copies) > 1:
            copies = np.repeat(copies, len(samples), axis=0)
        rows = _rows(self.model.angles(points[:, None], samples))
        if copies is not None and copies.shape[1] == 1:
            found = _repeated(self.runner, rows, shots, copies[:, 0])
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
        if by_inputs:
            if any(gate.opaque for gate in self.runner.circuit.gates):
                raise ValueError("Derivatives by inputs need a circuit of unitary gates with known matrices.")
            slots = np.concatenate([slots, np.setdiff1d(angles.input_slots, slots)])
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
        runner = self._runner(copies)
        if light_cones and copies is None and self._cones:
            runner = ConeRunner(runner, *self._cones)
        job = self.model.angles(x, samples), plan.slots, shots, repeats
        found = _SLOT_RULE.apply(runner.shifted(*job)) if second else Expansion(*runner.jacobian(*job))
        curvature = found.second and self._chained(found.second, plan, x, samples, order=2)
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
        angles = self.model.angles(displaced(x[None], active, stencil.offsets, repeats), samples[:, None])
        rows, runner = _rows(angles), self.runner
        if copies is not None and copies.shape[1] > 1:
            runs = np.tile(copies, (len(rows) // len(copies), 1))
            parts = Readings(*(part[:, :, 0] for part in runner.by_basis(rows, shots or 0, runs)))
            weights = np.ones(1) if stencil.basis_weights is None else stencil.basis_weights
            found = stencil.apply(pooled(parts, len(samples), repeats)).summed(
                weights, runner.readout.constants
            )
            one_shot = (parts.variance * runs * (shots or 0)).sum(axis=0) / (runs > 0).sum(axis=0)
            return found._replace(basis_variance=one_shot)
        if stencil.light_cones and (cones := self._cones):
            runner, reached = cones
            weights = np.zeros((len(self.model.weights), reached.shape[1]), bool)
            np.logical_or.at(weights, self.model.angles.link_weight, reached[self.model.angles.link_slot])
        readings = runner.run(rows, shots) if copies is None else _repeated(runner, rows, shots, copies[:, 0])
        found = stencil.apply(pooled(readings, len(samples), repeats))
        return found if runner is self.runner else found.summed(1.0 * weights[active], 0.0)

    def _chained(
        self, by_slot: Readings, plan: ShiftPlan, x: np.ndarray, samples: np.ndarray, order: int = 1
    ) -> Readings:
        if plan.plain:
            return by_slot
        slopes = self.model.angles.slopes(plan, x, samples) ** order
        return Readings(plan.chain(by_slot.mean, slopes), plan.chain(by_slot.variance, slopes**2))

    def _runner(self, copies: np.ndarray | None) -> Runner:
        return self.runner if copies is None else SharingRunner(self.runner, copies)

    @cached_property
    def _cones(self) -> tuple[Runner, np.ndarray] | None:
        """A runner that reads the observable in parts at no extra cost, and the parts each slot reaches."""
        runner, can = self.runner, self.runner.capabilities
        too_wide = can.built_in and self.model.circuit.num_qubits > _CONE_QUBITS
        if can.noise != "shots" or too_wide or self.model.cones is None:
            return None
        parts, reached = self.model.cones
        split = self.connection.runner(runner.circuit, parts)
        return (split, reached) if split.tariff.bases == runner.tariff.bases else None


def _repeated(runner: Runner, rows: np.ndarray, shots: int | None, copies: np.ndarray) -> Readings:
    """Run each row as often as `copies` says, which repeats for each sample."""
    copies = np.tile(copies, len(rows) // len(copies))
    return averaged(runner.run(np.repeat(rows, copies, axis=0), shots), copies)


def _rows(angles: np.ndarray) -> np.ndarray:
    return angles.reshape(angles.shape[0] * angles.shape[1], angles.shape[2])
