"""Put a task on a few qubits of an IBM Heron, with its simulated noise and the benchmark's own prices."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from qiskit import transpile
from qiskit.transpiler import Target

from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.runners.builtin import BuiltinRunner
from qiskit_wsbd.runners.connection import Execution
from qiskit_wsbd.simulator.density import DeviceNoise


@cache
def heron(qubits: int) -> Target:
    """The first `qubits` qubits of FakeFez, a Heron r2, with their calibration. They form a line."""
    from qiskit_ibm_runtime.fake_provider import FakeFez

    whole = FakeFez().target
    target = Target(num_qubits=qubits, dt=whole.dt, qubit_properties=whole.qubit_properties[:qubits])
    for name in ("rz", "sx", "x", "cz", "measure"):
        if inside := {where: errors for where, errors in whole[name].items() if max(where) < qubits}:
            target.add_instruction(whole.operation_from_name(name), inside)
    return target


def on_heron(problems: tuple[CircuitProblem, CircuitProblem]) -> tuple[CircuitProblem, CircuitProblem]:
    """Put a task's training problem on the device. The judging one stays free of noise."""
    problem, judged = problems
    width, readout = problem.circuit.num_qubits, problem.readout
    options = {"initial_layout": list(range(width)), "optimization_level": 1, "seed_transpiler": 0}
    isa = transpile(problem.circuit, target=heron(width), **options)
    if isinstance(readout, Observables):
        readout = Observables([operator.apply_layout(isa.layout) for operator in readout.operators])
    else:
        place = isa.layout.final_index_layout()
        readout = Classes([place[qubit] for qubit in readout.qubits], readout.interpret, readout.size)
    execution = Execution(stand_in=partial(_noisy, DeviceNoise(heron(width))))
    return replace(
        problem, model=replace(problem.model, circuit=isa, readout=readout), execution=execution
    ), judged


def _noisy(noise: DeviceNoise, ideal: BuiltinRunner) -> BuiltinRunner:
    """The runner with noise, and with none of the shortcuts that a fit takes on a simulator."""
    can = replace(ideal.capabilities, route="Heron noise model", built_in=False)
    return replace(ideal, capabilities=can, device_noise=noise)
