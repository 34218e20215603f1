"""IBM Runtime's rules: which circuits it accepts, what its error mitigation adds, and its job limits."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from qiskit.circuit import QuantumCircuit, Qubit

from ..tariff import JOB_SHOTS, Tariff
from ..traits import backend_of, comes_from, is_sampler
from .prices import backend_prices

# The service's limits for one job. The payload is kept a tenth under its 300 MB.
_PAYLOAD_BYTES = 270_000_000
_INSTRUCTIONS_PER_QUBIT = 26_800_000
_JOB_SECONDS = 3 * 3600

# Generous estimates of what fills the payload. An angle is a double in Base64.
_ANGLE_BYTES = 11
_TERM_BYTES = 30  # besides a letter for each qubit
_GATE_BYTES = 200
_JOB_BYTES = 50_000

# The control-system instructions that IBM counts for a gate, and for opening and twirling a circuit.
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_OTHER_INSTRUCTIONS = 5
_CIRCUIT_INSTRUCTIONS = 60

# Twirling runs whole randomizations, by default at most this many and of at least this many shots.
_RANDOMIZATIONS = 32
_RANDOMIZATION_SHOTS = 64


@dataclass(frozen=True, kw_only=True)
class RuntimeTariff(Tariff):
    """The tariff of a Runtime primitive with its options.

    Attributes:
        twirled: Whether shots are run as whole randomizations.
        randomizations: The user's number of them, if fixed.
        randomization_shots: The user's shots for each, if fixed.
        overhead: The most that probabilistic error cancellation multiplies the randomizations by.
        calibrated: Whether each job calibrates the readout.
        calibrations: The randomizations of that calibration, if fixed.
        payload_circuits: The circuits whose angles fit in a job's payload.
        payload_pairs: The same, where each circuit also carries the terms of its own basis.
        gate_circuits: The randomized circuits whose gates fit in a job.
    """

    twirled: bool
    randomizations: int | None
    randomization_shots: int | None
    overhead: float
    calibrated: bool
    calibrations: int | None
    payload_circuits: float
    payload_pairs: float
    gate_circuits: float

    def by_basis(self) -> RuntimeTariff:
        return replace(self, bases=1, payload_circuits=self.payload_pairs)

    def least_shots(self, ceiling: int) -> int:
        if not self.twirled:
            return 1
        if self.randomizations and self.randomization_shots:
            return ceiling
        return math.prod(self._twirl(1))

    def row_shots(self, shots: int) -> int:
        return self._row_circuits(shots) * self._twirl(shots)[1]

    def calibration_shots(self, shots: int) -> int:
        count, each = self._twirl(shots)
        return (self.calibrations or count) * each if self.calibrated else 0

    def capacity(self, shots: int) -> float:
        return min(
            super().capacity(shots),
            max(1, self.payload_circuits / self.bases),
            self.gate_circuits / self._row_circuits(shots),
        )

    def _row_circuits(self, shots: int) -> int:
        return self.bases * self.noise_factors * math.ceil(self._twirl(shots)[0] * self.overhead)

    def _twirl(self, shots: int) -> tuple[int, int]:
        """The randomizations that `shots` become, and the shots of each."""
        if not self.twirled:
            return 1, shots
        if self.randomizations:
            return self.randomizations, self.randomization_shots or math.ceil(shots / self.randomizations)
        grown = math.ceil(shots / _RANDOMIZATIONS) if self.overhead == 1 else 0
        each = self.randomization_shots or max(_RANDOMIZATION_SHOTS, grown)
        return math.ceil(shots / each), each


def runtime_tariff(primitive: Any, circuit: QuantumCircuit, bases: int, terms: int) -> RuntimeTariff:
    """Read the tariff from the primitive's options. `terms` is the most that one basis measures.

    Raises:
        ValueError: If the options put no bound on the cost of a job, or would waste its result.
    """
    option = partial(_option, primitive)
    if (kind := option("execution.meas_type", "classified")) != "classified":
        raise ValueError(f"options.execution.meas_type={kind!r} gives no bits to train on. Use 'classified'.")
    level = 0 if is_sampler(primitive) else option("resilience_level", 1)
    calibrated = option("resilience.measure_mitigation", level >= 1)
    extrapolated = option("resilience.zne_mitigation", level >= 2)
    cancelled = option("resilience.pec_mitigation", False)
    injected = cancelled or (extrapolated and option("resilience.zne.amplifier") == "pea")
    if injected and option("resilience.layer_noise_model") is None:
        raise ValueError(
            "PEC and PEA need the noise of each layer, and learning it in every job has no known cost. "
            "Learn it once, and set the Estimator's options.resilience.layer_noise_model."
        )
    if cancelled and primitive.options.resilience.pec.max_overhead is None:
        raise ValueError("options.resilience.pec.max_overhead=None leaves cost unbounded. Give a number.")
    factors = option("resilience.zne.noise_factors", (1, 3, 5)) if extrapolated else (1,)
    twirled = option("twirling.enable_gates", level >= 2) or option("twirling.enable_measure", level >= 1)
    server_side = comes_from(primitive, "qiskit_ibm_runtime.server_side")

    instructions = _CIRCUIT_INSTRUCTIONS + _busiest_qubit(circuit) * sum(factors) / len(factors)
    free_bytes = _PAYLOAD_BYTES - _JOB_BYTES - _GATE_BYTES * len(circuit.data) * sum(factors)
    circuit_bytes = len(factors) * (_ANGLE_BYTES * circuit.num_parameters + 2 * circuit.num_qubits)
    return RuntimeTariff(
        bases=bases,
        job_shots=JOB_SHOTS,
        job_seconds=time_limit(primitive),
        prices=backend_prices(
            backend_of(primitive),
            circuit,
            rep_delay=option("execution.rep_delay"),
            reset=option("execution.init_qubits", True),
            stretch=1 if injected else sum(factors) / len(factors),  # gate folding repeats the gates
        ),
        twirled=bool(twirled or calibrated or injected),
        randomizations=option("twirling.num_randomizations"),
        randomization_shots=option("twirling.shots_per_randomization"),
        noise_factors=len(factors),
        overhead=option("resilience.pec.max_overhead", 100) if cancelled else 1,
        calibrated=calibrated,
        calibrations=option(
            "resilience.measure_noise_learning.num_randomizations", _RANDOMIZATIONS if server_side else None
        ),
        payload_circuits=free_bytes / circuit_bytes,
        payload_pairs=free_bytes / (circuit_bytes + terms * (_TERM_BYTES + circuit.num_qubits)),
        gate_circuits=_INSTRUCTIONS_PER_QUBIT / instructions,
    )


def time_limit(primitive: Any) -> int:
    """The QPU seconds after which a job is stopped: the user's `max_execution_time`, or the service's."""
    given = _option(primitive, "max_execution_time") or _option(primitive, "environment.max_execution_time")
    return min(given or _JOB_SECONDS, _JOB_SECONDS)


def time_cap(primitive: Any, left: float, price: float) -> int | None:
    """The `max_execution_time` of a job of this price: what the budget has `left`, in whole seconds."""
    return None if left == math.inf else min(max(math.floor(left), math.ceil(price)), time_limit(primitive))


def _option(primitive: Any, path: str, default: Any = None) -> Any:
    value = reduce(lambda options, name: getattr(options, name, None), path.split("."), primitive.options)
    return default if value is None or value == "auto" or type(value).__name__ == "UnsetType" else value


def _busiest_qubit(circuit: QuantumCircuit) -> int:
    """The most control-system instructions on any one qubit."""
    counts: Counter[Qubit] = Counter()
    for gate in circuit.data:
        for qubit in gate.qubits:
            counts[qubit] += _INSTRUCTIONS.get(gate.name, _OTHER_INSTRUCTIONS)
    return max(counts.values(), default=0)
