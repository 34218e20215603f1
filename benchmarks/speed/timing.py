"""Clocks, fresh processes, and how times are written."""

from __future__ import annotations

import argparse
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from ..pages import RESULTS, publish


def once(work: Callable[[], Any]) -> float:
    """The wall time of one call."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu(work: Callable[..., Any], *arguments: Any) -> float:
    """The CPU time of one call."""
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def best(work: Callable[[], Any], seconds: float = 1.0) -> float:
    """The shortest wall time of as many calls as fill `seconds`, and of two at least."""
    times = [once(work), once(work)]
    while sum(times) < seconds:
        times.append(once(work))
    return min(times)


def timed(kind: type) -> type:
    """The primitive `kind`, adding up its jobs' `seconds`. Each is waited for, so none overlaps our work."""

    class Timed(kind):
        seconds = 0.0

        def run(self, pubs: Any, **options: Any) -> Any:
            began = time.perf_counter()
            job = super().run(pubs, **options)
            job.result()
            self.seconds += time.perf_counter() - began
            return job

    return Timed


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new interpreter, which reads the environment anew and shares no memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory() -> int:
    """The most bytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def run_page(name: str, description: str | None, *parts: Callable[[bool], str]) -> None:
    """The command line of a benchmark whose `parts` write the tables of the page `name`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="?", choices=[part.__name__ for part in parts], help="by default all")
    parser.add_argument("--quick", action="store_true", help="a tiny run, which writes no file")
    arguments = parser.parse_args()
    quick = arguments.quick
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA", "RAYON")})
    for part in (part for part in parts if arguments.part in (None, part.__name__)):
        text = part(True) if quick else in_new_process(part, False)
        print(f"### {part.__name__}\n\n{text}\n", flush=True)
        if not quick:
            publish(RESULTS / f"{name}.md", part.__name__, text)


def figure(value: float) -> str:
    """Two significant digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def duration(seconds: float) -> str:
    """A time with its unit."""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def ratio(value: float) -> str:
    """A speed-up."""
    return f"{value:.2f}×" if value < 2 else f"{figure(value)}×"
