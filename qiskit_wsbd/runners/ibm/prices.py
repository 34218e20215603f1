"""The time of a shot on one of IBM's backends, which differs some three hundredfold across its fleet."""

from __future__ import annotations

from typing import Any

from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.transpiler.passes import TimeUnitConversion

from ...cost import Prices
from ...primitives.backends import repetition_delay

# What published bills show for each shot, beyond its delay and its circuit.
_SHOT_OVERHEAD = 10e-6
# What IBM's quick estimate of 350 µs a shot leaves for the circuit, after a delay of 250 µs.
_USUAL_CIRCUIT = 100e-6


def backend_prices(
    backend: Any,
    circuit: QuantumCircuit,
    rep_delay: float | None = None,
    reset: bool = True,
    stretch: float = 1.0,
) -> Prices:
    """IBM's estimate of usage, or its quick estimate for a backend that has no repetition delay.

    A shot takes rep_delay + reset + stretch · gates + measurement + overhead, where `stretch` is the mean
    factor by which error mitigation lengthens the circuit.
    """
    if rep_delay is None:
        rep_delay = repetition_delay(backend)
    if rep_delay is None:
        return Prices()
    try:
        bare = TimeUnitConversion(target=backend.target)(circuit.remove_final_measurements(inplace=False))
        gates = bare.estimate_duration(backend.target)
    except QiskitError:  # control flow, or a gate with no known duration
        return Prices(shot=rep_delay + stretch * _USUAL_CIRCUIT)
    ends = _longest(backend.target, "measure") + (_longest(backend.target, "reset") if reset else 0)
    return Prices(shot=rep_delay + stretch * gates + ends + _SHOT_OVERHEAD)


def _longest(target: Any, name: str) -> float:
    return max((known.duration or 0 for known in target.get(name, {}).values() if known), default=0)
