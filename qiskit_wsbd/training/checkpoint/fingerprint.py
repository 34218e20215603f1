"""Recognise a fit when its script runs again.

All that defines the fit counts: the circuit, what is read from it, the data, the loss and the settings. The
primitive and the transpiler's layout do not, since the same script gives new ones each time. A description
maps the name of each part, as an error would give it, to a JSON value.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from ...circuits.lowering import NoShiftRule
from ...circuits.preparation import is_fixed_state
from ...circuits.readout import Classes, Observables, Readout
from ...circuits.signature import own_qubits, projected, signature
from ...problems.black_box import BlackBox
from ...problems.model import Model
from ...problems.problem import CircuitProblem
from ...simulator import is_quick, simulator_for
from ...steps.stock import stock_name, stock_settings
from .digests import TOLERANCE, agree, describe_object, describe_operators, digest, sketch, within

# They may change between runs: that is how a finished fit is extended.
_FREE_OF_A_STEP = ("maxiter", "callback")
_FREE_SETTINGS = (
    *_FREE_OF_A_STEP,
    "budget",
    "prices",
    "tol",
    "progress",
    "checkpoint",
    "executor",
    "simulator",
)
# Three descriptions of a circuit. Each is needed only where the one before it cannot be had.
_OUTPUTS, _STRUCTURE, _GATES = "circuit's outputs", "circuit's structure", "circuit's gates"
_STATES = "circuit's states and gates"  # in place of `_GATES`
# The outcomes at which a Sampler's `interpret` function is compared.
_TRIAL_OUTCOMES = 4096


def differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """The names of what differs, among what both descriptions hold."""
    shared = [name for name in current if name in saved]
    settled: tuple[str, ...] = ()
    if _OUTPUTS in shared:  # what a circuit computes is the same however it was built
        settled = _STRUCTURE, _GATES, _STATES, "readout"
    elif _STRUCTURE in shared and None not in saved[_STRUCTURE]["values"] + current[_STRUCTURE]["values"]:
        settled = (_GATES,)
    return [name for name in shared if name not in settled and not agree(saved[name], current[name])]


def describe_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """An optimizer's settings that shape its path."""
    described = {name: _plain(value) for name, value in settings.items() if name not in _FREE_SETTINGS}
    step = settings["step"]
    if stock_name(step):
        # A stock step's schedules grow with its `maxiter`, so their first value stands for them.
        described |= {
            f"step's {name}": _plain(np.ravel(value)[0] if np.ndim(value) else value)
            for name, value in stock_settings(step).items()
            if name not in _FREE_OF_A_STEP
        }
    elif step is not None and not _is_wsbd(step):
        described |= describe_object("step's definition", step)
    return described


def describe_problem(problem: CircuitProblem | BlackBox) -> dict[str, Any]:
    """A problem. This sends no job, and simulates only what is quick."""
    described = {"number of parameters": problem.size, "kind of loss": "black box"}
    if isinstance(problem, CircuitProblem):
        return described | _describe_part("", problem) | {"kind of loss": type(problem.loss).__name__}
    if problem.billed and not problem.parts:  # it is not tried, since that would be paid for
        described["function's operators"] = describe_operators(problem.evaluate)
    for name, part in problem.parts.items():
        described |= _describe_part(name, part)
    return described


def trial_angles(model: Model, features: np.ndarray) -> np.ndarray:
    """The slots' angles for the first three samples at two arbitrary points, as (rows, slots)."""
    points = 0.5 + 0.4 * np.sin(np.outer([1, 2], np.arange(1, len(model.weights) + 1)))
    return np.concatenate([model.angles(point, model.angles.encode(features[:3])) for point in points])


def simulated_outputs(model: Model, readout: Readout, angles: np.ndarray) -> list[float]:
    """A sketch of what a circuit computes. The 1 in it keeps zeros comparable."""
    unit = 1 if isinstance(readout, Classes) else max(abs(op.coeffs).max() for op in readout.operators) or 1
    found = simulator_for(model.lowered, readout).shifted(
        angles, np.empty(0, int), 0, 1, np.random.default_rng(0)
    )
    return sketch(np.append(found[:, 0] / unit, 1))


def _describe_part(name: str, part: Any) -> dict[str, Any]:
    if isinstance(part, Model):
        return _describe_model(part, np.full((1, len(part.inputs)), 0.4))
    if isinstance(part, CircuitProblem):
        shape = len(part.targets), part.readout.size
        outputs = 0.9 * np.sin(np.arange(1, math.prod(shape) + 1).reshape(shape))
        outputs = np.abs(outputs) if part.readout.probabilities else outputs
        with np.errstate(all="ignore"):
            losses = np.nan_to_num(part.loss.value(outputs, part.targets), posinf=0, neginf=0)
        described = _describe_model(part.model, part.features) | {"loss": sketch(losses)}
        for data in (
            field.name for field in fields(part) if field.name not in ("model", "loss", "execution")
        ):
            described |= _describe_part(data, getattr(part, data))
        return described
    if isinstance(part, np.ndarray) and part.dtype.kind in "biuf" and part.ndim and part.size:
        # Each column in its own unit, so that a large one hides no other.
        columns = part.reshape(len(part), -1).astype(float)
        largest = np.abs(columns).max(axis=0)
        unit = np.ptp(columns, axis=0) + TOLERANCE * largest + (largest == 0)
        centered = np.vstack([(columns - columns[0]) / unit, np.log(unit), np.arcsinh(columns[0] / unit)])
        return {name: sketch(centered), f"shape of {name}": list(part.shape)}
    return describe_object(name, part)


def _describe_model(model: Model, features: np.ndarray) -> dict[str, Any]:
    described: dict[str, Any] = {"parameter names": digest([parameter.name for parameter in model.weights])}
    described |= _describe_readout(model.readout, own_qubits(model.circuit, final=True))
    if model.circuit.layout is None:
        described |= _describe_gates(model.circuit)
    try:
        _ = model.lowered
    except NoShiftRule:  # as inputs, the weights may sit in any instruction
        features = np.full((1, len(model.inputs) + len(model.weights)), 0.4)
        model = replace(model, weights=(), inputs=[*model.inputs, *model.weights])
    with suppress(ValueError):  # the trial points may lie outside the domain of a gate's expression
        angles, readout = trial_angles(model, features), model.readout
        if is_quick(model.lowered, readout):
            if isinstance(readout, Observables):
                readout = Observables([_changing_part(operator) for operator in readout.operators])
            described[_OUTPUTS] = simulated_outputs(model, readout, angles)
        described[_STRUCTURE] = _structure(model, angles.mean(axis=0))
    return described


def _describe_gates(circuit: QuantumCircuit) -> dict[str, Any]:
    """A large fixed state is described by its amplitudes, since finding its gates would take minutes."""
    if not (states := list(filter(is_fixed_state, circuit.data))):
        return describe_object(_GATES, circuit)
    rest = circuit.copy_empty_like()
    rest.data = [instruction for instruction in circuit.data if not is_fixed_state(instruction)]
    found = [(np.array(i.operation.params), [circuit.find_bit(q).index for q in i.qubits]) for i in states]
    return describe_object(_STATES, [found, rest])


def _describe_readout(readout: Readout, qubits: list[int]) -> dict[str, Any]:
    """What is read, in terms of the user's `qubits`."""
    if isinstance(readout, Classes):
        # Each qubit's trial bits, spread to where the transpiler has put it in an outcome.
        bits = dict(
            zip(qubits, np.sin(np.outer(np.arange(1, len(qubits) + 1), _trial_times())) > 0, strict=True)
        )
        places = [
            (place, bits[qubit].astype(object)) for place, qubit in enumerate(readout.qubits) if qubit in bits
        ]
        outcomes = sum((column << place for place, column in places), np.zeros(_TRIAL_OUTCOMES, object))
        return {"readout": digest([int(readout.interpret(outcome)) for outcome in outcomes])}
    changing = [_changing_part(operator) for operator in readout.operators]
    sizes = np.array([np.abs(operator.coeffs).max() or 1 for operator in changing])
    moments, terms = [], []
    for operator, size in zip(changing, sizes, strict=True):
        weights, paulis = operator.coeffs.real / size, operator.paulis
        moments += [math.log(size), weights.sum(), np.abs(weights).sum(), weights @ weights]
        terms.append(weights @ projected(paulis.x[:, qubits], paulis.z[:, qubits]))
    # A constant is compared apart, since it can be far larger than what training changes.
    constants = readout.constants / sizes
    return {
        "observables": within(moments, TOLERANCE * math.sqrt(max(map(len, changing)))),
        "observables' constants": within(
            readout.constants, ((TOLERANCE + 1e-12 * abs(constants)) * sizes).min()
        ),
        "readout": within(terms, TOLERANCE),
    }


def _trial_times() -> np.ndarray:
    return 1000 * np.sqrt(np.arange(0.5, _TRIAL_OUTCOMES))


def _changing_part(operator: SparsePauliOp) -> SparsePauliOp:
    """`operator` without its constant."""
    acts = (operator.paulis.x | operator.paulis.z).any(axis=1)
    return SparsePauliOp(operator.paulis, operator.coeffs * acts)


def _structure(model: Model, trial: np.ndarray) -> dict[str, Any]:
    """The circuit's signature: a number for all features, one for each weight, and those of the readout."""
    angles, references = model.angles, []
    for feature in (0, math.pi):  # Qiskit's Pauli feature maps are Clifford gates at π
        with suppress(ValueError), np.errstate(all="ignore"):
            samples = angles.encode(np.full((1, len(model.inputs)), float(feature)))
            references.append(angles(np.zeros(angles.size), samples)[0])
    reference = min(
        references, key=lambda found: np.count_nonzero(np.abs(np.sin(2 * found)) > 1e-9), default=trial
    )
    sides = (1,) if not model.readout.rotated_qubits else (0, 1)
    read = [2 * qubit + side for qubit in own_qubits(model.circuit, final=True) for side in sides]
    slots, ends = signature(
        model.lowered, own_qubits(model.circuit, final=False), reference, trial - reference, read
    )
    owners = np.full(len(slots), -1)
    np.maximum.at(owners, angles.link_slot, angles.link_weight)
    return within([*np.bincount(owners + 1, slots, angles.size + 1), *ends], 10 * TOLERANCE)


def _is_wsbd(value: Any) -> bool:
    return isinstance(settings := getattr(value, "settings", None), Mapping) and "freeze_fraction" in settings


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if _is_wsbd(value):
        return describe_settings(value.settings)
    return getattr(value, "name", None) or type(value).__name__
