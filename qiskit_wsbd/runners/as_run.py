"""The circuit that a primitive computes when it is given the user's.

Aer's primitives reject composite gates, and run a parameterised controlled rotation at angle 0. They and all
backends know a Pauli evolution only as its product formula. The reference primitives evaluate it exactly, as
one dense matrix, which is slow, and differs from the product formula if its terms do not commute.
"""

from __future__ import annotations

from typing import Any

from qiskit.circuit import QuantumCircuit

from ..circuits.inlining import inlined
from .traits import backend_of, comes_from, is_ours, is_reference


def as_run(circuit: QuantumCircuit, primitive: Any) -> QuantumCircuit:
    """`circuit` in plain gates, as far as those give what `primitive` computes. None is a reference one."""
    product_formula = comes_from(primitive, "qiskit_aer") or backend_of(primitive) is not None
    return inlined(
        circuit,
        product_formula,
        keep_states=primitive is None or is_reference(primitive) or is_ours(primitive),
    )
