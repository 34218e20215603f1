"""Compile each circuit once, within a bounded memory."""

from __future__ import annotations

import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2

from ..circuits.readout import Observables, Readout
from ..simulator import Engine, simulator_for
from ..simulator.density import DeviceNoise
from .backends import check_isa
from .limits import obstacle, reason_for_aer
from .templates import Content, Rows, Template

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Sizes are in rough megabytes. None counts for more than a quarter, so the widest circuits are kept too.
_ROOM = 512
_GATES_PER_MEGABYTE, _AMPLITUDES_PER_MEGABYTE = 256, 1 << 15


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
        return self._get((template, key, sampled), lambda: self._compile(template, readout(), sampled))

    def _compile(self, template: Template, readout: Readout, sampled: bool) -> tuple[Engine | str, int]:
        circuit = template.lowered
        terms = len(readout.paulis) if isinstance(readout, Observables) else 1
        size = (len(circuit.gates) + terms) // _GATES_PER_MEGABYTE
        size += ((terms if sampled else 1) << len(template.touched)) // _AMPLITUDES_PER_MEGABYTE
        if self.noise is None and (reason := obstacle(circuit, readout)):
            return reason, size
        try:
            return simulator_for(circuit, readout, sampled=sampled, noise=self.noise), size
        except ValueError as refusal:
            reason = reason_for_aer(refusal, circuit, self.noise, readout.probabilities)
        logger.warning("%s It runs on Aer, which is slower.", reason)
        return reason, size

    def _read(self, circuit: QuantumCircuit) -> tuple[tuple[str, ...], Template | None, list[float]]:
        """The names of its parameters, its template and its bound angles."""
        names = tuple([parameter.name for parameter in circuit.parameters])
        if circuit.has_control_flow_op() or circuit.num_vars or circuit.num_stretches:
            if self._backend is not None:
                check_isa(circuit, self._backend)
            return names, None, []
        content = Content(circuit, names)
        size = len(content.steps) // _GATES_PER_MEGABYTE
        return names, self._get(content.key, lambda: (content.template(self._backend), size)), content.bound

    def _get(self, key: Hashable, make: Callable[[], tuple[T, int]]) -> T:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
        made, size = make()
        size = 1 + min(size, _ROOM // 4)
        with self._lock:
            if key not in self._entries:
                self._entries[key], self._taken = (made, size), self._taken + size
            while self._taken > _ROOM:
                self._taken -= self._entries.popitem(last=False)[1][1]
        return made
