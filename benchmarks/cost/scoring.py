"""Score any of our optimizers against the stored peers.

>>> print(score(lambda **run: WSBD(freeze_fraction=0.8, **run), "fixed", ["ising4"], starts=8))
>>> print(score(WSBD, "free", ["molecules"], starts=10))
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiskit_wsbd import Result

from .conditions import Setting, settings
from .curves import Curve, Method, Trace, measure, new_trace
from .store import Store


def fit(make: Callable[..., Any], setting: Setting, start: int, limit: float, **options: Any) -> Result:
    """One fit of the optimizer `make(budget=, shots=, seed=, **options)`."""
    optimizer = make(budget=setting.budget(limit), shots=setting.shots, seed=start, **options)
    return optimizer.minimize(setting.problem, setting.task.start(start))


def ours(make: Callable[..., Any]) -> Method:
    """The optimizer `make(budget=, shots=, seed=, callback=)` as a method."""

    def method(setting: Setting, start: int, limit: float) -> Trace:
        trace = new_trace(setting, start, limit)
        trace.follow(lambda note: fit(make, setting, start, limit, callback=note), setting.billed)
        return trace

    return method


@dataclass(frozen=True)
class Comparison:
    """One curve against the stored peers of its setting."""

    setting: Setting
    curve: Curve
    peers: dict[str, Any]

    @property
    def targets(self) -> list[float]:
        """The early, middle and late quality. A good start may lack the first ones."""
        return self.peers["targets"]

    def best_peer(self, target: float, harder: bool = False) -> tuple[dict[str, Any], Curve]:
        """The peer that meets `target` most cheaply. The harder tier includes the first."""
        tier = [(peer, Curve.load(peer)) for peer in self.peers["finalists"] if harder or not peer["harder"]]
        return min(tier, key=lambda entry: entry[1].cost_to(target))

    def ratios(self, harder: bool = False) -> np.ndarray:
        """The best peer's cost ÷ ours for each target; 0 where ours never meets it."""
        return np.array(
            [self.best_peer(t, harder)[1].cost_to(t) / self.curve.cost_to(t) for t in self.targets]
        )

    def __str__(self) -> str:
        first, harder = (
            " ".join(f"{r:5.2f}" if r else "never" for r in self.ratios(tier)) for tier in (False, True)
        )
        return f"{self.setting.key:24} first tier {first:17}   harder {harder}"


class Scores(list[Comparison]):
    """Comparisons, which print as a table."""

    def ratios(self, harder: bool = False) -> np.ndarray:
        """The ratios of all tasks and targets; 0 where ours never meets the target."""
        return np.array([ratio for comparison in self for ratio in comparison.ratios(harder)])

    @property
    def unreached(self) -> int:
        """How many targets ours never meets."""
        return int((self.ratios() == 0).sum())

    def mean(self, harder: bool = False) -> float:
        """The geometric mean over the targets that ours meets. It says little without `unreached`."""
        return geometric_mean(ratio for ratio in self.ratios(harder) if ratio)

    def summary(self, harder: bool = False) -> str:
        """`mean`, beside the number of targets that it leaves out."""
        mean = "–" if math.isnan(self.mean(harder)) else f"{self.mean(harder):.2f}"
        return f"{mean} ({self.unreached} of {len(self.ratios())} unreached)"

    def __str__(self) -> str:
        return "\n".join([*map(str, self), f"geometric mean {self.summary()}, harder {self.summary(True)}"])


def score(
    make: Callable[..., Any],
    condition: str = "free",
    names: list[str] | None = None,
    *,
    starts: int | None = None,
    reach: float = 1.0,
    fast: bool = True,
) -> Scores:
    """Compare an optimizer with the stored peers.

    Args:
        make: Builds it from the keywords `budget`, `shots`, `seed` and `callback`.
        condition: A key of `CONDITIONS`, such as "free" or "exact".
        names: Tasks, or the groups "random", "molecules" and "good". By default, all. A held-out task runs
            only if it is named itself.
        starts: Fewer starts than the peers had, for a rough answer.
        reach: Its budget, as a share of the late horizon.
        fast: Whether UCCSD under shots runs on the Gaussian model, and not on the built-in simulator.
    """
    stored, scores = Store().read("peers"), Scores()
    for setting in settings(condition, names):
        if setting.key in stored and (setting.task.name in (names or ()) or not setting.task.held_out):
            fewer = replace(setting, starts=starts or setting.starts, fast=fast)
            curve = measure(ours(make), fewer, reach * setting.horizons[-1])
            scores.append(Comparison(setting, curve, stored[setting.key]))
    return scores


def geometric_mean(values: Iterable[float]) -> float:
    """NaN if there are none."""
    logs = np.log(list(values))
    return float(np.exp(logs.mean())) if len(logs) else math.nan
