"""Read a circuit as a template and its angles.

Circuits are mutable, so a template is never found by their identity. Its key is the content that is compiled,
read anew in each call. Bound angles are left out of it and passed as values, so circuits that differ only in
those share one template.
"""

from __future__ import annotations

import math
import pickle
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from qiskit.circuit import CircuitInstruction, ParameterVector, QuantumCircuit
from qiskit.providers import BackendV2

from ..circuits.angles import AngleMap
from ..circuits.inlining import flatten
from ..circuits.lowering import LoweredCircuit, lower
from ..circuits.preparation import is_fixed_state, is_raw_feature_vector
from .backends import check_isa
from .limits import used_qubits

_ROTATIONS = frozenset(("rx", "ry", "rz", "rxx", "ryy", "rzz", "rzx", "p", "u", "cp", "crx", "cry", "crz"))
_BY_NAME = ("measure", "barrier", "reset")
# Other names, such as "a + b", could make two expressions read alike.
_PLAIN_NAMES = re.compile(r"(?:[^\W\d]\w*(?:\[\d+\])?\0)*")


@dataclass(frozen=True, eq=False)
class Template:
    """A lowered circuit, and its angles as a function of the parameters and then the bound angles."""

    lowered: LoweredCircuit
    angles: AngleMap
    touched: frozenset[int]


class Rows(NamedTuple):
    """A PUB's circuit at each set of its parameter values.

    Attributes:
        circuit: As the user gave it.
        values: (rows, parameters).
        template: None if the circuit has control flow or classical variables.
        bound: The angles that the template takes after the parameters.
    """

    circuit: QuantumCircuit
    values: np.ndarray
    template: Template | None
    bound: list[float]

    def angles(self) -> np.ndarray:
        """The template's angles, as (rows, slots)."""
        assert self.template is not None
        points = self.values
        if self.bound:
            points = np.hstack([points, np.tile(self.bound, (len(points), 1))])
        return self.template.angles(points, np.zeros((len(points), 1)))


class Content:
    """What a circuit without control flow holds now, given the `names` of its parameters.

    Attributes:
        steps: For each instruction, its name, bits and angles, with None for each of `bound`. One that is
            no standard gate ends in its pickle.
        bound: The angles that are left out.
        key: Equal only for circuits that have the same template.
    """

    def __init__(self, circuit: QuantumCircuit, names: tuple[str, ...]) -> None:
        text = str if _PLAIN_NAMES.fullmatch("\0".join([*names, ""])) else pickle.dumps
        index = {bit: i for bits in (circuit.qubits, circuit.clbits) for i, bit in enumerate(bits)}.get
        self._circuit, self._instructions = circuit, list(flatten(circuit, _is_whole))
        self.steps: list[tuple[Any, ...]] = []
        self.bound: list[float] = []
        for instruction in self._instructions:
            name = instruction.name
            step = [name, *map(index, instruction.qubits)]
            if instruction.is_standard_gate():
                for angle in instruction.params:
                    if _is_lifted(name, angle):
                        self.bound.append(angle)
                        step.append(None)
                    else:
                        step.append(text(angle))
            else:
                step += map(index, instruction.clbits)
                step.append(name in _BY_NAME or cloudpickle.dumps(instruction.operation))
            self.steps.append(tuple(step))
        self.key = circuit.num_qubits, circuit.num_clbits, names, tuple(self.steps)

    def template(self, backend: BackendV2 | None) -> Template:
        """Lower it. With a `backend`, refuse it unless it is an ISA circuit."""
        lifted = ParameterVector("_bound_angle", len(self.bound))
        fresh, general = iter(lifted), QuantumCircuit(self._circuit.qubits, self._circuit.clbits)
        for instruction, step in zip(self._instructions, self.steps, strict=True):
            if None in step:
                angles = [next(fresh) if _is_lifted(instruction.name, a) else a for a in instruction.params]
                instruction = instruction.replace(operation=instruction.operation.base_class(*angles))
            elif not instruction.is_standard_gate() and instruction.name not in _BY_NAME:
                # Rebuilt from the key, it shares no array that the user could change.
                instruction = instruction.replace(operation=pickle.loads(step[-1]))
            general._append(instruction)  # the checks of `append` take longer than a simulation
        if backend is not None:
            check_isa(general, backend)
        lowered = lower(general, ())
        by_value = AngleMap(lowered.expressions, (), [*self._circuit.parameters, *lifted])
        return Template(lowered, by_value, frozenset(used_qubits(lowered.circuit)))


def _is_whole(instruction: CircuitInstruction) -> bool:
    return (
        instruction.is_standard_gate()
        or instruction.name in _BY_NAME
        or is_fixed_state(instruction)
        or is_raw_feature_vector(instruction)
    )


def _is_lifted(gate: str, angle: Any) -> bool:
    """Clifford angles stay in the template, where they keep light cones narrow."""
    return type(angle) is float and gate in _ROTATIONS and not (angle + 1e-12) % (math.pi / 2) < 2e-12
