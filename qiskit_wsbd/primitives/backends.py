"""What is read from a backend: its gates, its errors and its timing. None is ever sent a job."""

from __future__ import annotations

from typing import Any, NoReturn

from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2, Options
from qiskit.transpiler import Target


def check_isa(circuit: QuantumCircuit, backend: BackendV2) -> None:
    """Refuse a circuit that the device would reject."""
    from qiskit_ibm_runtime.utils.utils import is_isa_circuit

    if reason := is_isa_circuit(circuit, backend.target):
        raise ValueError(
            f"The circuit cannot run on {backend.name}: {reason} Transpile it for that backend first: give "
            "the model or Energy pass_manager=generate_preset_pass_manager(backend=backend), or give the "
            "host a transpiled circuit and observable.apply_layout(circuit.layout)."
        )


def repetition_delay(backend: Any) -> float | None:
    """The seconds that one of IBM's backends waits between shots. None for any other."""
    if isinstance(backend, StoredBackend):
        return backend.rep_delay
    if any(kind.__module__.startswith("qiskit_ibm_runtime.") for kind in type(backend).__mro__):
        return getattr(backend.configuration(), "default_rep_delay", None)
    return None


class StoredBackend(BackendV2):
    """A backend's calibration, as a pickle holds it. The backend itself would bring its account's token."""

    max_circuits = None

    def __init__(self, name: str, target: Target, rep_delay: float | None) -> None:
        super().__init__(name=name)
        self._target, self.rep_delay = target, rep_delay

    @staticmethod
    def fields(backend: BackendV2) -> dict[str, Any]:
        """The arguments that make one of `backend`."""
        return {"name": backend.name, "target": backend.target, "rep_delay": repetition_delay(backend)}

    @property
    def target(self) -> Target:
        return self._target

    @classmethod
    def _default_options(cls) -> Options:
        return Options()

    def run(self, run_input: Any, **options: Any) -> NoReturn:
        raise TypeError(f"This is a stored calibration of {self.name}, which runs no jobs.")
