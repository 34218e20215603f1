"""Choose what runs a circuit: the user's primitive, unless the built-in simulator can stand in for it."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit.primitives import StatevectorEstimator, StatevectorSampler

from ..circuits.lowering import LoweredCircuit
from ..circuits.readout import Classes, Readout
from ..cost import Prices
from ..primitives import aer
from ..primitives.backends import check_isa
from ..primitives.limits import is_exact, obstacle, reason_for_aer
from ..simulator.density import DeviceNoise
from .base import Capabilities, Runner
from .builtin import BuiltinRunner
from .ibm.prices import backend_prices
from .jobs import Jobs
from .metering import Meter
from .primitive import PrimitiveRunner
from .tariff import JOB_SHOTS, Tariff
from .traits import (
    default_shots,
    is_always_exact,
    is_built_in,
    is_device,
    is_ours,
    is_reference,
    is_sampler,
    noise_of,
    saved_primitive,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How circuits are to be run.

    Attributes:
        primitive: The user's Estimator or Sampler. None stands for an exact reference primitive.
        precision: The precision that the host would pass to an Estimator's `run`.
        shots: The most shots for a circuit, in place of the primitive's number.
        least_shots: The fewest shots for a circuit.
        prices: What work costs, if the user says so.
        simulator: Whether the built-in simulator may stand in for a reference primitive, or one of ours.
        executor: Spreads the rows of a simulated job.
        stand_in: Given the runner that was chosen, returns one to use instead, as in a dry run.
    """

    primitive: Any = None
    precision: float | None = None
    shots: int | None = None
    least_shots: int = 1
    prices: Prices | None = None
    simulator: bool = True
    executor: Executor | None = None
    stand_in: Callable[[Runner], Runner] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"primitive": saved_primitive(self.primitive)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Execution:
        """Unlike a file, a copy keeps its device."""
        return self if is_device(self.primitive) else Execution(**copy.deepcopy(vars(self), memo))

    @property
    def most_shots(self) -> int | None:
        """The shots that the user allows a circuit, raised to the prices' fewest. None means exact."""
        shots = self.shots or (
            None if self.primitive is None else default_shots(self.primitive, self.precision)
        )
        return max(shots, self.prices.min_shots) if shots and self.prices else shots


class Connection:
    """Makes the runners of one fit. They share its meter, its random numbers and its bill."""

    def __init__(self, execution: Execution, meter: Meter, rng: np.random.Generator) -> None:
        self.execution, self.meter, self.rng = execution, meter, rng
        self._jobs: Jobs | None = None

    def runner(self, circuit: LoweredCircuit, readout: Readout) -> Runner:
        """The runner for one circuit. Nothing is sent."""
        runner = self._chosen(circuit, readout)
        runner.tariff = replace(runner.tariff, prices=self.execution.prices or runner.tariff.prices)
        can = runner.capabilities
        least = max(can.least_shots, self.execution.least_shots, runner.tariff.prices.min_shots)
        least = min(least, can.shots or 1)
        runner.capabilities = replace(can, least_shots=least)
        return self.execution.stand_in(runner) if self.execution.stand_in else runner

    def _chosen(self, circuit: LoweredCircuit, readout: Readout) -> Runner:
        primitive = self.execution.primitive
        if primitive is not None:
            _check_kind(primitive, readout)
        own, noise = is_built_in(primitive), noise_of(primitive)
        if noise is not None:
            check_isa(circuit.circuit, primitive.backend)
        if not self.execution.simulator or not (own or primitive is None or is_reference(primitive)):
            return self._sending(circuit, readout)
        if noise is None and (reason := obstacle(circuit, readout)):
            return self._sending(circuit, readout, reason)
        try:
            return self._built_in(circuit, readout, noise)
        except ValueError as refusal:
            if not own:
                raise
            reason = reason_for_aer(refusal, circuit, noise, is_sampler(primitive))
        return self._sending(circuit, readout, reason)

    def _built_in(self, circuit: LoweredCircuit, readout: Readout, noise: DeviceNoise | None) -> Runner:
        primitive, shots = self.execution.primitive, self.execution.most_shots
        sampled = shots and (self.execution.shots or is_built_in(primitive) or is_sampler(primitive))
        kind: Any = "shots" if sampled else "gaussian" if shots else "none"
        can = Capabilities(
            route="built-in simulator", shots=shots, noise=kind, precise=not shots, built_in=True
        )
        tariff = Tariff(bases=readout.bases)
        if noise is not None:
            backend = primitive.backend
            tariff = replace(tariff, job_shots=JOB_SHOTS, prices=backend_prices(backend, circuit.circuit))
            note = f"The noise of {backend.name} is simulated, and its prices are modelled."
            if not shots:
                note += " Values are exact means, so the cost counts no shots. Give shots= to rehearse a fit."
            can = replace(can, notes=(note,))
        return BuiltinRunner(circuit, readout, can, tariff, self.rng, self.execution.executor, noise)

    def _sending(self, circuit: LoweredCircuit, readout: Readout, reason: str = "") -> Runner:
        """The runner that sends PUBs. `reason` says why the built-in simulator does not stand in."""
        primitive, given, shots = self.execution.primitive, self.execution.shots, self.execution.most_shots
        ideal = primitive is None or is_reference(primitive)
        if ideal and any(gate.classical for gate in circuit.gates):
            raise ValueError(
                "The circuit has a mid-circuit measurement or control flow, which Qiskit's reference "
                "primitives cannot run. Use one from qiskit_wsbd.primitives or qiskit_aer.primitives."
            )
        if primitive is None or (ideal and given and is_always_exact(primitive)):
            primitive = _reference(
                readout.probabilities if primitive is None else is_sampler(primitive), given
            )
        elif given and is_always_exact(primitive):
            logger.warning("shots=%d has no effect: this %s is exact.", given, type(primitive).__name__)
            shots = None
        elif not shots and is_ours(primitive) and not is_exact(circuit, readout, noise_of(primitive)):
            shots = aer.SHOTS
        self._jobs = self._jobs or Jobs(primitive, shots, self.meter, self.execution.executor)
        runner = PrimitiveRunner(circuit, readout, self._jobs, shots, self.rng, bool(self.execution.prices))
        if reason:
            slower = type(primitive).__name__ if ideal else "Aer"
            note = f"{reason} So the circuit runs on {slower}, which is slower."
            runner.capabilities = replace(runner.capabilities, notes=(note,))
        return runner


def _check_kind(primitive: Any, readout: Readout) -> None:
    if isinstance(primitive, str):
        raise TypeError(f"The primitive is {primitive}. Make the Energy or Problem anew, with a primitive.")
    sampler = is_sampler(primitive)
    if isinstance(readout, Classes):
        if not sampler:
            raise TypeError(f"Class probabilities need a Sampler, but the primitive is {primitive!r}.")
    elif sampler and readout.paulis.x.any():
        term = readout.paulis[int(readout.paulis.x.any(axis=1).argmax())]
        raise TypeError(f"A Sampler measures only I and Z, but the observable has {term}. Use an Estimator.")


def _reference(sampler: bool, shots: int | None) -> Any:
    if not sampler:
        return StatevectorEstimator()
    from qiskit_machine_learning.primitives import QMLSampler

    return StatevectorSampler() if shots else QMLSampler()
