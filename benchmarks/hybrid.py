"""A hybrid torch network on MNIST: test accuracy for a number of circuits, with and without `Freezing`."""

from __future__ import annotations

import argparse
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from qiskit.quantum_info import SparsePauliOp
from scipy.stats import sem
from torch.nn.functional import cross_entropy

from qiskit_wsbd.torch import Freezing, QuantumLayer

from .mnist import load_mnist
from .pages import RESULTS, publish, table
from .speed import models

QUBITS, LAYERS, FEATURES = 6, 4, 32
CIRCUITS = 1_000_000
_VALIDATION = 800
_SEEDS = range(100, 120)


class Setting(NamedTuple):
    """The batch size, and the first learning rate of each of the three layers."""

    batch: float = 16
    front: float = 0.01
    quantum: float = 0.04
    head: float = 0.1


# The share of the quantum weights that is frozen, the share of `CIRCUITS`, and what `--tune` found. Plain
# Adam has the better of its results for the seeds 0 1 and 20 21 22 23, and the others that for the latter.
_ENTRANTS = {
    "Adam": (0.0, 1.0, Setting(8)),
    "Adam, half the circuits": (0.0, 0.5, Setting(4, 0.005, 0.04, 0.4)),
    "`Freezing`, 85 % frozen": (0.85, 0.5, Setting(16)),
    "Quantum weights never trained": (1.0, 0.5, Setting(8)),
}


@cache
def _data() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    split = load_mnist(range(10), FEATURES)
    mean, spread = split.train_x.mean(axis=0), split.train_x.std(axis=0)
    parts = {
        "train": (split.train_x[_VALIDATION:], split.train_y[_VALIDATION:]),
        "validation": (split.train_x[:_VALIDATION], split.train_y[:_VALIDATION]),
        "test": (split.test_x, split.test_y),
    }
    return {
        name: (torch.tensor((x - mean) / spread).float(), torch.tensor(y)) for name, (x, y) in parts.items()
    }


def train(frozen: float, circuits: float, setting: Setting, seed: int) -> torch.nn.Module:
    """Train until `circuits` are spent, those of forward passes and of input gradients included."""
    torch.manual_seed(seed)
    each = [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], QUBITS) for qubit in range(QUBITS)]
    layer = QuantumLayer(models.network(QUBITS, LAYERS, observables=each)).requires_grad_(frozen < 1)
    net = torch.nn.Sequential(torch.nn.Linear(FEATURES, QUBITS), layer, torch.nn.Linear(QUBITS, 10))
    optimizer = torch.optim.Adam([{"params": part.parameters()} for part in net], fused=True)
    if 0 < frozen < 1:
        optimizer = Freezing(optimizer, layer, freeze_fraction=frozen)
    (images, digits), batch = _data()["train"], round(setting.batch)
    order, step = torch.empty(0, dtype=torch.long), 0
    while (spent := layer.cost.circuits) + step <= circuits:
        if len(order) < batch:
            order = torch.randperm(len(images))
        chosen, order = order[:batch], order[batch:]
        for group, rate in zip(optimizer.param_groups, setting[1:], strict=True):
            group["lr"] = rate * (1 - spent / circuits)
        optimizer.zero_grad()
        cross_entropy(net(images[chosen]), digits[chosen]).backward()
        optimizer.step()
        step = layer.cost.circuits - spent
    return net


@torch.no_grad()
def judge(net: torch.nn.Module, part: str) -> tuple[float, float]:
    """The loss, and the accuracy in per cent."""
    images, digits = _data()[part]
    outputs = net(images)
    return cross_entropy(outputs, digits).item(), 100 * (outputs.argmax(1) == digits).float().mean().item()


def tune(frozen: float, circuits: float, seeds: list[int]) -> Setting:
    """Halve or double each setting in turn, for as long as the validation loss falls.

    The learning rates are tuned only where nothing is frozen, which favours the baseline.
    """

    @cache
    def loss(setting: Setting) -> float:
        return sum(judge(train(frozen, circuits, setting, seed), "validation")[0] for seed in seeds)

    best = Setting()
    for name in ["batch"] if frozen else Setting._fields:
        for factor in (2, 0.5):
            while loss(trial := best._replace(**{name: getattr(best, name) * factor})) < loss(best):
                best = trial
    return best


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hybrid", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny run, which writes no file")
    parser.add_argument("--tune", nargs="+", type=int, metavar="SEED", help="search for the settings anew")
    args = parser.parse_args()
    torch.set_num_threads(1)
    total, seeds = (5000, _SEEDS[:2]) if args.quick else (CIRCUITS, _SEEDS)
    rows = []
    for name, (frozen, share, stored) in _ENTRANTS.items():
        circuits = round(share * total)
        batch, *rates = setting = tune(frozen, circuits, args.tune) if args.tune else stored
        found = [judge(train(frozen, circuits, setting, seed), "test")[1] for seed in seeds]
        accuracy = f"{np.mean(found):.1f} ± {sem(found):.1f} %"
        rows.append([name, f"{circuits:,}", accuracy, f"{batch:g}", ", ".join(f"{r:g}" for r in rates)])
    print(text := table(["Training", "Circuits", "Test accuracy", "Batch", "Learning rates"], rows))
    if not args.quick and not args.tune:
        publish(RESULTS / "hybrid.md", "accuracy", text)


if __name__ == "__main__":
    main()
