"""`Layerwise` against plain `WSBD` where a random start lies on a plateau, under a budget.

    python -m benchmarks.layerwise_plateaus [--only TASK ...]   # tune, run, store and print
    python -m benchmarks.layerwise_plateaus --only              # print the stored runs

The table goes to benchmarks/results/layerwise.md, which gives the method.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import n_local
from qiskit.quantum_info import SparsePauliOp

from qiskit_wsbd import WSBD, Budget, Energy, Layerwise, Prices
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.losses import Squared
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem

from .cost.store import Store
from .mnist import load_mnist
from .pages import RESULTS, publish, table

SHOTS = 256
# The runs that choose a setting are not among those that are reported.
TUNING_SEEDS, SEEDS = range(2), range(2, 10)


class Task(NamedTuple):
    """A family of problems, with its size and budget."""

    title: str
    draw: Callable[[int, int, np.random.Generator], CircuitProblem]
    qubits: int = 12
    layers: int = 12
    qpu_seconds: float = 2000


def layers_of(qubits: int, layers: int) -> QuantumCircuit:
    """Layers of RY, RZ and a CZ chain. Two of them at zero are the identity."""
    return n_local(qubits, ["ry", "rz"], "cz", "pairwise", reps=layers, skip_final_rotation_layer=True)


def state(spread: float, qubits: int, layers: int, rng: np.random.Generator) -> CircuitProblem:
    """The infidelity to the state that four layers make, at angles within ±`spread`."""
    target = layers_of(qubits, 4)
    target.assign_parameters(rng.uniform(-spread, spread, target.num_parameters), inplace=True)
    circuit = layers_of(qubits, layers).compose(target.inverse())
    model = Model(circuit, list(circuit.parameters), Classes(range(qubits), lambda bits: int(bits > 0), 2))
    return CircuitProblem(model, targets=np.array([[0.0, 1.0]]))


def chain(qubits: int, layers: int, rng: np.random.Generator) -> CircuitProblem:
    """The energy for each qubit of an Ising chain with random transverse fields. Its terms are local."""
    terms = [("ZZ", [q, q + 1], -1 / qubits) for q in range(qubits - 1)]
    terms += [("X", [q], -rng.uniform(0.5, 1.5) / qubits) for q in range(qubits)]
    return Energy(layers_of(qubits, layers), SparsePauliOp.from_sparse_list(terms, qubits)).problem


def digits(qubits: int, layers: int, rng: np.random.Generator) -> CircuitProblem:
    """The squared error of the parity, on 200 images of 6 and 9 as RX angles."""
    data, inputs = load_mnist((6, 9), qubits, test_size=0.8), ParameterVector("x", qubits)
    circuit, ansatz = QuantumCircuit(qubits), layers_of(qubits, layers)
    for qubit, feature in enumerate(inputs):
        circuit.rx(feature, qubit)
    parity = Observables([SparsePauliOp("Z" * qubits)])
    model = Model(circuit.compose(ansatz), list(ansatz.parameters), parity, list(inputs))
    return CircuitProblem(model, data.train_x, 2.0 * data.train_y[:, None] - 1, Squared())


TASKS = {
    "state": Task("Infidelity, 12 qubits", partial(state, 1.0)),
    "wider": Task("Infidelity, 14 qubits", partial(state, 1.0), qubits=14, layers=16),
    "random": Task("Infidelity to a random target, 12 qubits", partial(state, np.pi)),
    "chain": Task("Ising energy a qubit, 12 qubits", chain),
    "digits": Task("Squared error of the parity on MNIST, 12 qubits", digits, qpu_seconds=4000),
}
# Each method has four settings, its default first. `spread` is the standard deviation of the start.
METHODS: dict[str, tuple[Callable[..., Any], list[dict[str, Any]]]] = {
    "`WSBD`, random start": (WSBD, [{}, *({"freeze_fraction": share} for share in (0.0, 0.5, 0.95))]),
    "`WSBD`, start near zero": (WSBD, [{"spread": spread} for spread in (0.1, 0.01, 0.03, 0.3)]),
    "`Layerwise`": (
        Layerwise,
        [
            {},
            {"epochs": 60},
            {"epochs": 8, "partition": 1.0},
            {"start_layers": 4, "add_layers": 4, "partition": 1.0},
        ],
    ),
}


def run(task: Task, seed: int, optimizer: Callable[..., Any], spread: float = 0.0, **settings: Any) -> float:
    """The exact loss after one fit. The seed draws the instance, the start and the shots."""
    rng = np.random.default_rng(seed)
    problem = task.draw(task.qubits, task.layers, rng)
    start = rng.normal(0, spread, problem.size) if spread else rng.uniform(-np.pi, np.pi, problem.size)
    limits = {
        "shots": SHOTS,
        "prices": Prices(min_shots=SHOTS),
        "budget": Budget(qpu_seconds=task.qpu_seconds),
    }
    result = optimizer(seed=seed, progress=False, **limits, **settings).minimize(problem, start)
    return round(CircuitObjective.of(problem).for_free(result.x[None]).loss, 5)


def compare(task: Task) -> dict[str, Any]:
    """For each method, the losses of its settings while tuning, and those of the best one after."""
    found = {}
    for method, (optimizer, settings) in METHODS.items():
        tuning = [[run(task, seed, optimizer, **one) for seed in TUNING_SEEDS] for one in settings]
        best = settings[np.mean(tuning, axis=1).argmin()]
        losses = [run(task, seed, optimizer, **best) for seed in SEEDS]
        found[method] = {"tuning": tuning, "best": best, "losses": losses}
    return found


def report(stored: dict[str, Any]) -> str:
    """Mean losses with their standard errors. The last column pairs the runs by seed."""

    def cell(values: Any) -> str:
        return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"

    rows = []
    for task in filter(stored.__contains__, TASKS):
        losses = np.array([stored[task][method]["losses"] for method in METHODS])
        rows.append([TASKS[task].title, *map(cell, losses), cell(losses[2] - losses[1])])
    return table(["Loss", *METHODS, "`Layerwise` less near zero"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=TASKS, default=list(TASKS), metavar="TASK")
    parser.add_argument("--quick", action="store_true", help="a small run that publishes nothing")
    options = parser.parse_args(arguments)
    tasks = {"state": Task("", partial(state, 1.0), 3, 4, 40)} if options.quick else TASKS
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch) if options.quick else RESULTS)
        for task in filter(tasks.__contains__, options.only):
            cpu = time.process_time()
            store.write("layerwise_plateaus", task, compare(tasks[task]))
            print(f"{task}: {time.process_time() - cpu:.0f} s CPU", flush=True)
        print(text := report(store.read("layerwise_plateaus")))
    if not options.quick:
        publish(RESULTS / "layerwise.md", "plateaus", text)


if __name__ == "__main__":
    main()
