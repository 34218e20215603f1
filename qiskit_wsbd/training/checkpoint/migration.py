"""Read older formats as the current one."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...circuits.inlining import inlined
from ...circuits.preparation import is_fixed_state
from ...circuits.readout import Classes
from ...problems.black_box import BlackBox
from ...problems.problem import CircuitProblem
from ...runners.traits import backend_of
from ...simulator import is_small
from .digests import digest, sketch
from .fingerprint import simulated_outputs, trial_angles


def from_version_1(header: dict[str, Any], old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of a version 1 file under their version 2 names, and its `header` changed in place.

    An explicit step goes on exactly. The default step starts afresh from the solution, as from a warm start.
    """
    loop, step = json.loads(old["loop"].item()), header["identity"]["step"]
    new: dict[str, Any] = {name: a for name, a in old.items() if name.startswith(("history.", "step."))}
    new |= {"solution": old["solution"], "cost": loop["cost"], "rng": json.dumps(loop["rng"])}
    new |= {"converged": loop["converged"], "escape.watching": old.get("schedule.opening", False)}
    for name, was in (("position", "position"), ("stage", "number"), ("stage_steps", "done")):
        new[name] = old.get(f"schedule.{was}", 0)
    if (step["step"] if isinstance(step, dict) else step) is None:  # a dict is a WSBD inside Layerwise
        new = {name: a for name, a in new.items() if not name.startswith("step.")} | {
            "warm": loop["index"] > 0
        }
    else:
        new |= {"x": old["x"], "index": loop["index"], "block": loop["block"] or 0}
        if "step.moments" in old:
            new |= dict(zip(("step.mean", "step.square", "step.peak"), old["step.moments"], strict=True))
    prefixes = sorted(
        name.removesuffix("tally") for name in old if name.endswith(".tally") and "step." not in name
    )
    for prefix in prefixes:
        place = prefix.removeprefix("schedule.").replace("growth", str(len(prefixes) - 1)) or "0."
        new |= {f"schedules.{place}{name}": old[prefix + name] for name in ("active", "age", "steps")}
        new |= {
            f"schedules.{place}{n}": a for n, a in zip(("a", "b", "seen"), old[prefix + "tally"], strict=True)
        }
    for name, outputs in old.items():
        if name.startswith("journal."):  # a circuit's outputs now come with their variances
            new[name] = np.array([outputs, 0 * outputs]) if outputs.ndim == 2 else outputs
    header["witnesses"] = [header["witness"]] if header["witness"] else []
    header["kinds"] = {}
    header["guess"] = {"noisy": header["noisy"], "noise": {}}
    return {name: np.asarray(value) for name, value in new.items()}


def describe_as_version_1(problem: CircuitProblem | BlackBox) -> dict[str, Any]:
    """What a version 1 file knows of a problem, in its own terms."""
    if isinstance(problem, BlackBox):
        return {"number of parameters": problem.size, "kind of loss": "black box"}
    model, readout = problem.model, problem.readout
    if any(map(is_fixed_state, model.circuit.data)) and not is_small(model.lowered, readout):
        model = replace(model, circuit=inlined(model.circuit))  # such a file knows a state by its gates
    described = {
        "number of parameters": problem.size,
        "kind of loss": type(problem.loss).__name__,
        "parameter names": digest([parameter.name for parameter in model.weights]),
        "data shape": [*problem.features.shape, readout.size],
        "features": sketch(problem.features),
        "targets": sketch(problem.targets),
    }
    if not isinstance(readout, Classes):
        described["observables"] = sketch(
            np.concatenate([np.sort(op.coeffs.real) for op in readout.operators])
        )
    with suppress(ValueError):  # the trial points may lie outside the domain of a gate's expression
        angles, lowered = trial_angles(model, problem.features), model.lowered
        if is_small(lowered, readout):
            described["circuit's outputs"] = simulated_outputs(model, readout, angles)
        elif problem.circuit.layout is None and backend_of(problem.execution.primitive) is None:
            gates = [(lowered.circuit.data[gate.source].name, gate.qubits) for gate in lowered.gates]
            read = readout.qubits if isinstance(readout, Classes) else readout.paulis.to_labels()
            fixed = [gate.matrix.ravel() for gate in lowered.gates if gate.matrix is not None]
            numbers = np.concatenate([angles.ravel(), *(np.append(m.real, m.imag) for m in fixed)])
            described |= {"circuit's gates": digest([gates, read]), "circuit's angles": sketch(numbers)}
    return described
