"""Amplitude encodings, read as their amplitudes. Synthesis would give a gate for each, 4**qubits work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import CircuitInstruction, Parameter, ParameterExpression
from qiskit.circuit.library import Initialize, StatePreparation
from scipy.sparse import csr_array

# A smaller fixed state is synthesised quickly, into gates that light cones and other analyses see through.
_LEAST_QUBITS = 7


@dataclass(frozen=True, eq=False)
class Preparation:
    """The state `constant + angles[slots] @ slopes`, normalised, on qubits that were |0⟩.

    Attributes:
        constant: One complex number for each amplitude.
        slots: The columns of a row of angles that it reads. A fixed state has none.
        slopes: (slots, amplitudes).
    """

    constant: np.ndarray
    slots: np.ndarray
    slopes: csr_array


def is_fixed_state(instruction: CircuitInstruction) -> bool:
    """Whether it is an `initialize` or a `StatePreparation` of a vector that is better kept whole."""
    return (
        instruction.name in ("initialize", "state_preparation")
        and isinstance(instruction.operation, Initialize | StatePreparation)
        and len(instruction.qubits) >= _LEAST_QUBITS
        and len(instruction.operation.params) == 1 << len(instruction.qubits)
    )


def is_raw_feature_vector(instruction: CircuitInstruction) -> bool:
    """Whether it is the instruction that `raw_feature_vector` holds."""
    return instruction.name == "ParameterizedInitialize"


def preparation_of(instruction: CircuitInstruction, slots: Mapping[Parameter, int]) -> Preparation | None:
    """The state that `instruction` makes of |0…0⟩, if it is an encoding that is affine in its `slots`."""
    if not is_fixed_state(instruction) and not is_raw_feature_vector(instruction):
        return None
    amplitudes = instruction.operation.params
    constant, rows = np.zeros(len(amplitudes), complex), {p: row for row, p in enumerate(slots)}
    entries: list[tuple[complex, int, int]] = []
    for index, amplitude in enumerate(amplitudes):
        if (affine := _affine(amplitude)) is None:
            return None
        constant[index] = affine[0]
        entries += [(slope, rows[parameter], index) for parameter, slope in affine[1].items()]
    values, *where = np.array(entries, complex).reshape(-1, 3).T
    slopes = csr_array((values, np.real(where).astype(int)), shape=(len(slots), len(amplitudes)))
    return Preparation(constant, np.array(list(slots.values()), np.int64), slopes)


def _affine(amplitude: ParameterExpression | complex) -> tuple[complex, dict[Parameter, complex]] | None:
    """Its value at zero and its slopes, if those are all there is to it."""
    if isinstance(amplitude, Parameter):
        return 0, {amplitude: 1}
    if not isinstance(amplitude, ParameterExpression) or not (variables := list(amplitude.parameters)):
        return complex(amplitude), {}
    if "abs(" in (text := str(amplitude)) or "sign(" in text:  # a few points could miss the kink
        return None
    trials = np.outer([0.9, -1.7, 31.0], np.sin(1.0 + np.arange(len(variables))))
    points = np.vstack([np.zeros(len(variables)), np.eye(len(variables)), trials]).tolist()
    try:
        values = np.array(
            [amplitude.bind_all(dict(zip(variables, at, strict=True))) for at in points], complex
        )
    except (TypeError, ValueError, ZeroDivisionError, RuntimeError):
        return None
    slopes = values[1 : -len(trials)] - values[0]
    if not np.allclose(values[0] + trials @ slopes, values[-len(trials) :], rtol=1e-11, atol=0):
        return None
    return values[0], dict(zip(variables, slopes, strict=True))
