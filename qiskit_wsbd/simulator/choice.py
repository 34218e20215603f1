"""Choose the way to simulate a circuit."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

from ..circuits.cones import has_cones
from ..circuits.lowering import LoweredCircuit
from ..circuits.pruning import effective_gates
from ..circuits.readout import Observables, Readout
from .compiling import simulated_qubits
from .cones import WIDEST, ConeSimulator, NoisyCones, WideCone
from .cones.windows import LITTLE_WORK
from .density import DeviceNoise, NoisySimulator
from .density.plan import Plan, Unsupported
from .statevector import Simulator, supports

Engine = Simulator | ConeSimulator | NoisySimulator | NoisyCones

# Up to here the whole state takes a few milliseconds a step, and gives real shots.
_SMALL_QUBITS, _SMALL_NOISY_QUBITS = 12, 10
# Light cones must take this many times less work than the whole state, whose kernel fuses gates.
_GAIN = 4
# Beyond this the whole state may not fit in memory, so any cones are better.
_WIDEST_STATE = 24
# A few milliseconds a row.
_QUICK_WORK = 1 << 24


def simulator_for(
    circuit: LoweredCircuit,
    readout: Readout,
    *,
    noise: DeviceNoise | None = None,
    sampled: bool = False,
    keep_best: bool = False,
    executor: Executor | None = None,
) -> Engine:
    """Light cones where they are clearly cheaper, else the whole state: ideal, or with a device's `noise`.

    `Simulator` describes the other arguments.

    Raises:
        ValueError: If neither can run the circuit.
    """
    try:
        local = _local(circuit, readout, keep_best)
        if noise:
            return _noisy_cones(circuit, local, noise, sampled, executor)
        return _cones(circuit, local, sampled, executor)
    except WideCone as error:
        reason = f" Light cones do not help here: {error}." if error.args else ""
    whole = partial(NoisySimulator, noise=noise) if noise else Simulator
    try:
        return whole(circuit, readout, sampled=sampled, keep_best=keep_best, executor=executor)
    except ValueError as error:
        if not supports(circuit, readout):
            raise
        raise ValueError(f"{error}{reason}") from None


def is_small(circuit: LoweredCircuit, readout: Readout) -> bool:
    """Whether the whole state can be simulated, and quickly."""
    return len(simulated_qubits(circuit.gates, readout)) <= _SMALL_QUBITS and supports(circuit, readout)


def is_quick(circuit: LoweredCircuit, readout: Readout) -> bool:
    """Whether the circuit can be simulated quickly, whole or by light cones."""
    return is_small(circuit, readout) or cone_work(circuit, readout) <= _QUICK_WORK


def cone_work(circuit: LoweredCircuit, readout: Readout) -> float:
    """Gates times amplitudes for a row by light cones. Infinite if they would not be chosen."""
    try:
        return 8 * _cones(circuit, _local(circuit, readout, False), False, None).work
    except WideCone:
        return math.inf


def _local(circuit: LoweredCircuit, readout: Readout, keep_best: bool) -> Observables:
    """`readout`, if its terms can be read one by one."""
    if len(simulated_qubits(circuit.gates, readout)) <= _SMALL_NOISY_QUBITS:
        raise WideCone
    if not isinstance(readout, Observables):
        raise WideCone("class probabilities need whole outcomes, while an EstimatorQNN's local terms do not")
    if keep_best:
        raise WideCone("the best measurement needs whole outcomes, while an Energy or a VQE does not")
    if not len(readout.paulis) or not has_cones(circuit, len(readout.paulis)):
        raise WideCone
    return readout


def _cones(
    circuit: LoweredCircuit, readout: Observables, sampled: bool, executor: Executor | None
) -> ConeSimulator:
    gates = effective_gates(circuit.gates, readout, circuit.circuit.num_qubits)
    if (width := len(simulated_qubits(gates, readout))) > _SMALL_QUBITS and supports(circuit, readout):
        cones = ConeSimulator(
            circuit, readout, sampled=sampled, executor=executor, widest=min(WIDEST, width - 2)
        )
        passes = 2 * sum(gate.slot >= 0 for gate in gates) + len(readout.paulis)
        if _GAIN * cones.work < passes << width >> 3 or width > _WIDEST_STATE:
            return cones
    raise WideCone


def _noisy_cones(
    circuit: LoweredCircuit,
    readout: Observables,
    noise: DeviceNoise,
    sampled: bool,
    executor: Executor | None,
) -> NoisyCones:
    whole = math.inf
    with suppress(Unsupported):
        whole = sum(block.packs for block in Plan(circuit, readout, noise, sampled, False).blocks)
    if whole > _GAIN * LITTLE_WORK:
        cones = NoisyCones(circuit, readout, noise, sampled=sampled, executor=executor)
        if _GAIN * cones.work < whole:
            return cones
    raise WideCone
