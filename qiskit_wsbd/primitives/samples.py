"""A Sampler's PUBs: outcomes drawn for each row, laid out in the circuit's registers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from qiskit.primitives import BitArray, DataBin, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

from ..circuits.readout import Classes
from ..simulator import Engine
from ..simulator.arrays import NO_SLOTS
from ..simulator.density import DeviceNoise
from . import aer
from .cache import Cache
from .templates import Rows

# The simulator keeps a count for every outcome, which beyond this many bits costs more than Aer's sampling.
_MOST_BITS = 20
# Rows are drawn in batches that have about this many counts.
_BATCH_COUNTS = 1 << 19


class _Outcomes(Classes):
    """Each outcome is a class of its own."""

    def __init__(self, qubits: Sequence[int]) -> None:
        super().__init__(qubits, int, 1 << len(qubits))

    @cached_property
    def table(self) -> np.ndarray:
        return np.arange(self.size)

    def generators(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        z = np.array(self.qubits, int)[:, None] == np.arange(width)
        return np.zeros_like(z), z


def sample(pubs: Sequence[SamplerPub], cache: Cache, rng: np.random.Generator) -> list[SamplerPubResult]:
    """The result of each PUB."""
    return [_sample(pub, rows, cache, rng) for pub, rows in zip(pubs, cache.rows(pubs), strict=True)]


def _sample(pub: SamplerPub, rows: Rows, cache: Cache, rng: np.random.Generator) -> SamplerPubResult:
    circuit, template, shots = pub.circuit, rows.template, pub.shots
    metadata = {"shots": shots, "circuit_metadata": circuit.metadata, "simulator": "built-in"}
    measured = dict(sorted(template.lowered.measurements.items())) if template else {}
    # A transpiled circuit may measure a whole device, and its idle qubits need no simulation.
    idle = {bit: qubit for bit, qubit in measured.items() if template and qubit not in template.touched}
    read = {bit: qubit for bit, qubit in measured.items() if bit not in idle}
    qubits = tuple(read.values())
    simulator: Engine | str = f"The built-in simulator draws at most {_MOST_BITS} bits."
    if len(qubits) <= _MOST_BITS or cache.noise:
        simulator = cache.simulator(template, qubits, lambda: _Outcomes(qubits), True)
    if isinstance(simulator, str):
        metadata |= {"simulator": "Aer", "reason": simulator}
        outcomes = aer.outcomes(rows, shots, set(idle.values()), cache.noise, rng)
        position = {bit: bit for bit in range(circuit.num_clbits) if bit not in idle}
    else:
        outcomes = _drawn(simulator, rows.angles(), len(qubits), shots, rng)
        position = {bit: i for i, bit in enumerate(read)}
    if cache.noise and idle:
        position |= {bit: 8 * outcomes.shape[2] + i for i, bit in enumerate(idle)}
        outcomes = np.dstack([outcomes, _misread(list(idle.values()), cache.noise, outcomes.shape[:2], rng)])
    data = {}
    for register in circuit.cregs:
        packed = _packed(outcomes, [position.get(circuit.find_bit(bit).index) for bit in register])
        data[register.name] = BitArray(packed.reshape(*pub.shape, *packed.shape[1:]), register.size)
    return SamplerPubResult(DataBin(**data, shape=pub.shape), metadata)


def _drawn(
    simulator: Engine, angles: np.ndarray, bits: int, shots: int, rng: np.random.Generator
) -> np.ndarray:
    """The outcomes as (rows, shots, bytes), least significant byte first."""
    outcomes, size = np.empty((len(angles), shots), "<u4"), max(1, _BATCH_COUNTS >> bits)
    for start in range(0, len(angles), size):
        shares = simulator.shifted(angles[start : start + size], NO_SLOTS, shots, 1, rng)[:, 0, 0]
        row, seen = np.nonzero(shares > 0)
        ordered = np.repeat(seen, np.rint(shares[row, seen] * shots).astype(np.intp)).reshape(-1, shots)
        outcomes[start : start + size] = rng.permuted(ordered, axis=1, out=ordered)
    return outcomes[:, :, None].view(np.uint8)


def _misread(
    qubits: list[int], noise: DeviceNoise, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """What is recorded for `qubits` in |0⟩, as (rows, shots, bytes)."""
    chances = [(1 - noise.measurement(qubit, 3) @ [1, 0, 0, 1]) / 2 for qubit in qubits]
    bits = np.empty((*shape, len(qubits)), bool)
    for row in bits:
        row[:] = rng.random(row.shape) < chances
    return np.packbits(bits, axis=2, bitorder="little")


def _packed(outcomes: np.ndarray, positions: list[int | None]) -> np.ndarray:
    """The bits of `outcomes` at `positions`, most significant byte first. None reads 0."""
    size, spare = -(-len(positions) // 8), -len(positions) % 8
    if positions == list(range(len(positions))):
        packed = outcomes[:, :, :size][:, :, ::-1].copy()
        packed[:, :, :1] &= 0xFF >> spare
        return packed
    packed = np.zeros((*outcomes.shape[:2], size), np.uint8)
    for bit, position in enumerate(positions):
        if position is not None:
            packed[:, :, -1 - bit // 8] |= (outcomes[:, :, position // 8] >> position % 8 & 1) << bit % 8
    return packed
