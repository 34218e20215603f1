"""Compile each circuit once.

Circuits are mutable, so the cache never looks at their identity. Its key is the content that is compiled,
which is read anew in each call. Bound angles are left out of it and passed as values, so circuits that differ
only in those share one template.
"""

from __future__ import annotations

import logging
import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import numpy as np
from qiskit.circuit import CircuitInstruction, Parameter, ParameterVector, QuantumCircuit
from qiskit.providers import BackendV2

from ..circuits.angles import AngleMap
from ..circuits.inlining import flatten
from ..circuits.lowering import LoweredCircuit, lower
from ..circuits.preparation import is_fixed_state, is_raw_feature_vector
from ..circuits.readout import Readout
from ..simulator import Engine, simulator_for
from ..simulator.density import DeviceNoise
from .backends import check_isa
from .limits import obstacle, reason_for_aer, used_qubits

logger = logging.getLogger(__name__)

T = TypeVar("T")

# An entry's tables grow with its state, so a wide circuit counts for several narrow ones.
_ROOM, _NARROW_QUBITS, _WIDEST_SHARE = 512, 11, 64
_ROTATIONS = frozenset(("rx", "ry", "rz", "rxx", "ryy", "rzz", "rzx", "p", "u", "cp", "crx", "cry", "crz"))
_BY_NAME = ("measure", "barrier", "reset")
# Other names, such as "a + b", could make two expressions read alike.
_PLAIN_NAMES = re.compile(r"(?:[^\W\d]\w*(?:\[\d+\])?\0)*")
NO_SLOTS = np.empty(0, np.int64)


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


class Cache:
    """A primitive's templates and simulators. Those used least recently make room for new ones."""

    def __init__(self, backend: BackendV2 | None) -> None:
        self._backend, self.noise = backend, None if backend is None else DeviceNoise(backend)
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._taken, self._lock = 0, Lock()

    def rows(self, pubs: Sequence[Any]) -> list[Rows]:
        """The rows of each PUB, once all of them are known to be valid."""
        circuits = {id(pub.circuit): pub.circuit for pub in pubs}
        read = {key: self._read(circuit) for key, circuit in circuits.items()}
        found = []
        for pub in pubs:
            names, template, bound = read[id(pub.circuit)]
            given = pub.parameter_values
            values = given.data[names] if names in given.data else given.as_array(names)
            if not (np.isfinite(values).all() and math.isfinite(sum(bound))):
                raise ValueError("A parameter value or a gate angle is NaN or infinite. Give finite ones.")
            found.append(Rows(pub.circuit, values.reshape(given.size, len(names)), template, bound))
        return found

    def simulator(
        self, template: Template | None, key: Hashable, readout: Callable[[], Readout], sampled: bool
    ) -> Engine | str:
        """The simulator for the `readout` that `key` stands for, or else the reason that there is none."""
        if template is None:
            return "The built-in simulator cannot apply control flow."

        share = min(1 << max(len(template.touched) - _NARROW_QUBITS, 0), _WIDEST_SHARE)
        return self._get(
            (template, key, sampled), lambda: self._compile(template.lowered, readout(), sampled), share
        )

    def _compile(self, circuit: LoweredCircuit, readout: Readout, sampled: bool) -> Engine | str:
        if self.noise is None and (reason := obstacle(circuit, readout)):
            return reason
        try:
            return simulator_for(circuit, readout, sampled=sampled, noise=self.noise)
        except ValueError as refusal:
            reason = reason_for_aer(refusal, circuit, self.noise, readout.probabilities)
        logger.warning("%s It runs on Aer, which is slower.", reason)
        return reason

    def _read(self, circuit: QuantumCircuit) -> tuple[tuple[str, ...], Template | None, list[float]]:
        parameters = list(circuit.parameters)
        names = tuple([parameter.name for parameter in parameters])
        if circuit.has_control_flow_op() or circuit.num_vars or circuit.num_stretches:
            if self._backend is not None:
                check_isa(circuit, self._backend)
            return names, None, []
        text = str if _PLAIN_NAMES.fullmatch("\0".join([*names, ""])) else pickle.dumps
        index = {bit: i for bits in (circuit.qubits, circuit.clbits) for i, bit in enumerate(bits)}.get
        instructions = list(flatten(circuit, _is_whole))
        content: list[Any] = []
        bound: list[float] = []
        for instruction in instructions:
            name = instruction.name
            step = [name, *map(index, instruction.qubits)]
            if instruction.is_standard_gate():
                for angle in instruction.params:
                    if _is_lifted(name, angle):
                        bound.append(angle)
                        step.append(None)
                    else:
                        step.append(text(angle))
            else:
                step += map(index, instruction.clbits)
                step.append(name in _BY_NAME or cloudpickle.dumps(instruction.operation))
            content.append(tuple(step))
        key = circuit.num_qubits, circuit.num_clbits, names, tuple(content)

        def template() -> Template:
            general, lifted = _with_lifted_angles(circuit, instructions, content, len(bound))
            if self._backend is not None:
                check_isa(general, self._backend)
            lowered = lower(general, ())
            touched = frozenset(used_qubits(lowered.circuit))
            return Template(lowered, AngleMap(lowered.expressions, (), [*parameters, *lifted]), touched)

        return names, self._get(key, template, 1), bound

    def _get(self, key: Hashable, make: Callable[[], T], share: int) -> T:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
        made = make()
        with self._lock:
            if key not in self._entries:
                self._entries[key], self._taken = (made, share), self._taken + share
            while self._taken > _ROOM:
                self._taken -= self._entries.popitem(last=False)[1][1]
        return made


def _is_whole(instruction: CircuitInstruction) -> bool:
    return (
        instruction.is_standard_gate()
        or instruction.name in _BY_NAME
        or is_fixed_state(instruction)
        or is_raw_feature_vector(instruction)
    )


def _is_lifted(gate: str, angle: Any) -> bool:
    """Clifford angles stay in the template, where they keep light cones narrow."""
    return type(angle) is float and gate in _ROTATIONS and angle % (math.pi / 2) != 0


def _with_lifted_angles(
    circuit: QuantumCircuit, instructions: list[CircuitInstruction], content: list[Any], bound: int
) -> tuple[QuantumCircuit, ParameterVector]:
    """The circuit that `content` describes, and the parameters that stand for its `bound` angles."""
    lifted = ParameterVector("_bound_angle", bound)
    fresh: Iterator[Parameter] = iter(lifted)
    general = QuantumCircuit(circuit.qubits, circuit.clbits)
    for instruction, step in zip(instructions, content, strict=True):
        if None in step:
            angles = [next(fresh) if _is_lifted(instruction.name, a) else a for a in instruction.params]
            instruction = instruction.replace(operation=instruction.operation.base_class(*angles))
        elif not instruction.is_standard_gate() and step[-1] is not True:
            instruction = instruction.replace(
                operation=pickle.loads(step[-1])
            )  # shares no array with the user
        general._append(instruction)  # the checks of `append` take longer than a simulation
    return general, lifted
