"""Layerwise learning on MNIST 6 against 9, with 8 qubits and 16 layers.

    python -m benchmarks.layerwise fit                        # the published example, timed
    python -m benchmarks.layerwise compare [--only NAME ...]  # six methods under shot noise
    python -m benchmarks.layerwise table                      # the stored comparison

The settings are those of Dahale's Qiskit example of Skolik et al. (arXiv:2006.14904). The tables go to
benchmarks/results/layerwise.md, and the plots to docs/images/.
"""

from __future__ import annotations

import argparse
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import n_local
from qiskit_algorithms.optimizers import ADAM
from qiskit_machine_learning.algorithms import VQC

from qiskit_wsbd import WSBD, Budget, Layerwise, LiveRecord, diagnostics
from qiskit_wsbd.adapters import problem_of
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem

from .cost.store import Store
from .mnist import Split, load_mnist
from .pages import IMAGES, RESULTS, publish, table

QUBITS, LAYERS, BATCH, SHOTS = 8, 16, 16, 10
# What plain layerwise learning needs for phase I and one sweep of phase II.
QPU_SECONDS = 18_000
SUCCESS = 0.05
MARKS = np.geomspace(1 / 64, 1, 13)

_ADAM = ADAM(lr=0.01, maxiter=10**6)
_PUBLISHED = {"start_layers": 2, "add_layers": 2, "trainable_layers": 2, "epochs": 20, "partition": 0.5}
METHODS: dict[str, tuple[str, Callable[..., Any]]] = {
    "complete": ("Complete depth, Adam", partial(WSBD, _ADAM, freeze_fraction=0, batch_size=BATCH)),
    "layerwise": ("Layerwise, Adam", partial(Layerwise, _ADAM, batch_size=BATCH, **_PUBLISHED)),
    "wsbd": ("WSBD, Adam", partial(WSBD, _ADAM, batch_size=BATCH)),
    "both": ("Layerwise with WSBD, Adam", partial(Layerwise, WSBD(_ADAM), batch_size=BATCH, **_PUBLISHED)),
    "wsbd-default": ("WSBD()", WSBD),
    "layerwise-default": ("Layerwise()", Layerwise),
}


def classifier(layers: int, optimizer: Any = None) -> VQC:
    """RX encoding, then layers of RY, RZ and a CZ chain. The class is the parity, so Z on all qubits."""
    encoding = QuantumCircuit(QUBITS)
    for qubit, feature in enumerate(ParameterVector("x", QUBITS)):
        encoding.rx(feature, qubit)
    ansatz = n_local(QUBITS, ["ry", "rz"], "cz", "linear", reps=layers, skip_final_rotation_layer=True)
    return VQC(feature_map=encoding, ansatz=ansatz, interpret=_parity, output_shape=2, optimizer=optimizer)


def _parity(outcome: int) -> int:
    return outcome.bit_count() % 2


def _data() -> Split:
    return load_mnist((6, 9), QUBITS, test_size=0.8)


def fit(layers: int, seed: int, images: Path) -> str:
    """Train a stock VQC with exact values until phase II converges, and score it with its own `score`."""
    data = _data()
    model = classifier(layers, Layerwise(ADAM(lr=0.01), batch_size=BATCH, seed=seed, **_PUBLISHED))
    began = time.perf_counter()
    result = model.fit(data.train_x, data.train_y).fit_result
    fitted = time.perf_counter()
    accuracy = model.score(data.test_x, data.test_y)
    seconds = [f"{fitted - began:.1f}", f"{time.perf_counter() - fitted:.0f}"]
    axes = diagnostics.plot_loss({"MNIST 6 against 9": result}, against="step")
    axes.figure.savefig(images / "layerwise-loss.png", dpi=90)
    header = ["Seed", "Held-out accuracy, %", "Steps", "Million circuits", "Fit, s", "Qiskit's `score`, s"]
    row = [seed, f"{100 * accuracy:.1f}", f"{result.nit:,}", f"{result.cost.circuits / 1e6:.1f}", *seconds]
    return table(header, [row])


def assess(problem: CircuitProblem, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A classifier's exact loss and error rate at each of (points, weights). No optimizer pays for them."""
    outputs = CircuitObjective.of(problem).compiled.outputs(points, problem.samples, None).mean
    wrong = outputs.argmax(axis=2) != problem.targets.argmax(axis=1)
    return problem.loss.value(outputs, problem.targets).mean(axis=1), wrong.mean(axis=1)


def compare(names: list[str], layers: int, seeds: int, seconds: float, store: Store) -> None:
    """Run each method from the same random starts, on the same budget, and store its test errors."""
    data, model = _data(), classifier(layers)
    train, test = problem_of(model, data.train_x, data.train_y), problem_of(model, data.test_x, data.test_y)
    for name in names:
        cpu = time.process_time()
        runs = [run(train, test, METHODS[name][1], seed, seconds) for seed in range(seeds)]
        store.write("layerwise", name, {"budget": seconds, "runs": runs})
        print(f"{name}: {time.process_time() - cpu:.0f} s CPU", flush=True)


def start(seed: int, size: int) -> np.ndarray:
    """The random start that all methods share in one run."""
    return np.random.default_rng([zlib.crc32(b"mnist69"), seed]).uniform(0, 2 * np.pi, size)


def run(
    train: CircuitProblem, test: CircuitProblem, build: Callable[..., Any], seed: int, seconds: float
) -> dict[str, Any]:
    """One fit: its test error and loss at each of `MARKS` of the budget, and its cost."""
    points: list[np.ndarray] = []
    latest = start(seed, train.size)

    def keep(record: LiveRecord) -> None:
        """At each mark, keep the last solution that cost no more."""
        nonlocal latest
        points.extend([latest] * (int((MARKS * seconds < record.qpu_seconds).sum()) - len(points)))
        latest = record.solution

    optimizer = build(shots=SHOTS, seed=seed, budget=Budget(qpu_seconds=seconds), callback=keep)
    result = optimizer.minimize(train, latest)
    losses, errors = assess(test, np.array(points + [result.x] * (len(MARKS) - len(points))))
    curves = {"error": errors.round(5).tolist(), "loss": losses.round(4).tolist()}
    return curves | {"circuits": result.cost.circuits, "qpu_seconds": round(result.cost.qpu_seconds)}


def report(store: Store, images: Path) -> str:
    """Draw the stored comparison, and make its table."""
    stored, rows = store.read("layerwise"), []
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for name, (title, _) in METHODS.items():
        if name not in stored:
            continue
        runs = stored[name]["runs"]
        error, loss, circuits, seconds = (
            np.array([one[key] for one in runs]) for key in ("error", "loss", "circuits", "qpu_seconds")
        )
        final = 100 * error[:, -1]
        rows.append(
            [
                title,
                f"{final.mean():.1f} ± {final.std(ddof=1) / len(runs) ** 0.5:.1f}",
                f"{(error[:, -1] <= SUCCESS).sum()} of {len(runs)}",
                f"{loss[:, -1].mean():.3f}",
                f"{100 * error[:, 4].mean():.1f}",
                f"{seconds.mean():,.0f}",
                f"{circuits.mean() / 1e6:.1f}",
            ]
        )
        for axes, values in zip(panels, (100 * error, loss), strict=True):
            low, middle, high = np.percentile(values, [25, 50, 75], axis=0)
            axes.semilogx(MARKS * stored[name]["budget"], middle, label=title)
            axes.fill_between(MARKS * stored[name]["budget"], low, high, alpha=0.15)
    panels[0].set(xlabel="Modelled QPU seconds", ylabel="Test error, %", yscale="log")
    panels[0].set_yticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    panels[0].minorticks_off()
    panels[1].set(xlabel="Modelled QPU seconds", ylabel="Test loss, bits")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(images / "layerwise-comparison.png", dpi=90)
    header = ["Method", "Test error, % (mean ± s.e.)", f"Runs at ≤ {SUCCESS:.0%}", "Test loss"]
    return table([*header, "Error at 1/16 of the budget, %", "Modelled QPU s", "Million circuits"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["fit", "compare", "table"], help="by default, all")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS), metavar="NAME")
    parser.add_argument("--seeds", type=int, default=10, help="the runs of each method in `compare`")
    parser.add_argument("--seed", type=int, default=0, help="the seed of `fit`")
    parser.add_argument("--quick", action="store_true", help="a small run that publishes nothing")
    options = parser.parse_args(arguments)
    layers, seeds, seconds = (3, 2, 200) if options.quick else (LAYERS, options.seeds, QPU_SECONDS)
    with tempfile.TemporaryDirectory() as scratch:
        folder, images = (Path(scratch), Path(scratch)) if options.quick else (RESULTS, IMAGES)
        tables = {}
        if options.part in (None, "fit"):
            tables["fit"] = fit(layers, options.seed, images)
        if options.part in (None, "compare"):
            compare(options.only, layers, seeds, seconds, Store(folder))
        if options.part != "fit":
            tables["compare"] = report(Store(folder), images)
    for part, text in tables.items():
        print(text, end="\n\n")
        if not options.quick:
            publish(RESULTS / "layerwise.md", part, text)


if __name__ == "__main__":
    main()
