"""Choose the way to simulate a circuit."""

from __future__ import annotations

from concurrent.futures import Executor

from ..circuits.lowering import LoweredCircuit
from ..circuits.readout import Readout
from .statevector import Simulator


def simulator_for(
    circuit: LoweredCircuit,
    readout: Readout,
    *,
    sampled: bool = False,
    keep_best: bool = False,
    executor: Executor | None = None,
) -> Simulator:
    """The simulator that suits the circuit. `Simulator` describes the arguments."""
    return Simulator(circuit, readout, sampled=sampled, keep_best=keep_best, executor=executor)
