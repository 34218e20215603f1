"""The simulator of device noise agrees with Aer's density matrix."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pytest
from qiskit import transpile
from qiskit.circuit import Measure, Parameter, ParameterVector, QuantumCircuit, Reset
from qiskit.circuit.library import get_standard_gate_name_mapping, real_amplitudes
from qiskit.primitives import BackendEstimatorV2
from qiskit.providers import QubitProperties
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2

from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.simulator import arrays
from qiskit_wsbd.simulator.density import DeviceNoise, NoisySimulator, evolution, plan, simulator

STANDARD = get_standard_gate_name_mapping()
GATES = ("rz", "sx", "x", "rx", "u", "id", "reset", "cx", "ecr", "cz", "rzz", "rzx")
EDGES = [(0, 1), (2, 1), (2, 3), (3, 0), (1, 0)]
NO_SLOTS = np.empty(0, int)


@cache
def device():
    """Four qubits with large errors on every kind of gate, and Aer's noise model of them."""
    rng = np.random.default_rng(0)
    times = [QubitProperties(t1, t2) for t1, t2 in rng.uniform(2e-6, 9e-6, (4, 2))]
    target = Target(num_qubits=4, dt=1e-9, qubit_properties=times)
    for operation in (*(STANDARD[name] for name in GATES if name != "reset"), Reset(), Measure()):
        places = EDGES if operation.num_qubits == 2 else [(qubit,) for qubit in range(4)]
        errors = {at: (rng.uniform(2e-8, 2e-7), rng.uniform(0.01, 0.08)) for at in places}
        if operation.name in ("cx", "ecr", "cz", "rzz", "rzx"):  # equal errors are built once
            errors = dict.fromkeys(places, (1e-7, 0.06))
        target.add_instruction(operation, {at: InstructionProperties(*e) for at, e in errors.items()})
    target.add_instruction(STANDARD["delay"], {(qubit,): None for qubit in range(4)})
    backend = AerSimulator(target=target)
    return backend, NoiseModel.from_backend(backend), DeviceNoise(backend)


def random_circuit(rng, depth):
    circuit = QuantumCircuit(4)
    for i in range(depth):
        name = rng.choice([*GATES, "delay", "rx", "u"])
        if name == "delay":
            circuit.delay(*[(300, int(rng.integers(4))), (0.2, int(rng.integers(4)), "us")][i % 2])
            continue
        gate = STANDARD[name]
        angles = [
            Parameter(f"p{i}_{j}") if rng.random() < 0.7 else rng.normal() for j in range(len(gate.params))
        ]
        qubits = EDGES[rng.integers(len(EDGES))] if gate.num_qubits == 2 else [int(rng.integers(4))]
        circuit.append(gate.base_class(*angles), qubits)
    for edge in rng.permutation(EDGES)[: rng.integers(3)].tolist():  # these can stay out of the causal cone
        circuit.cz(*edge)
    return lower(circuit, circuit.parameters)


def random_readout(rng):
    if rng.random() < 0.4:
        table = rng.integers(size := int(rng.integers(2, 6)), size=16)
        return Classes([*rng.permutation(4)[: rng.integers(1, 4)].tolist(), None], table.__getitem__, size)
    labels = [["".join(rng.choice(list("IIXYZ"), 4)) for _ in range(rng.integers(1, 4))] for _ in range(2)]
    return Observables([SparsePauliOp(terms, rng.normal(size=len(terms))) for terms in labels])


def random_case(seed, **options):
    rng = np.random.default_rng(seed)
    lowered, readout = random_circuit(rng, int(rng.integers(3, 30))), random_readout(rng)
    angles = rng.uniform(-3, 3, (3, len(lowered.expressions)))
    return NoisySimulator(lowered, readout, device()[2], **options), lowered, readout, angles, rng


def recorded(jobs, model):
    """For each (circuit, qubits), the distribution of what is recorded, by Aer's density matrix."""
    for circuit, qubits in jobs:
        circuit.save_probabilities(qubits)
    # One job for all, since Aer takes far longer to read the model than to simulate.
    result = AerSimulator(method="density_matrix", noise_model=model).run([c for c, _ in jobs]).result()
    errors = model._local_readout_errors
    return [
        result.data(i)["probabilities"] @ reduce(np.kron, [errors[q,].probabilities for q in qubits[::-1]])
        for i, (_, qubits) in enumerate(jobs)
    ]


def oracle(cases, backend, model):
    """The outputs of each (lowered circuit, readout, angles). Qiskit's own Estimator turns the bases."""
    jobs, measuring = [], BackendEstimatorV2(backend=backend)._create_measurement_circuits
    for lowered, readout, row in cases:
        circuit = lowered.circuit.assign_parameters({p: row[p.index] for p in lowered.circuit.parameters})
        if isinstance(readout, Classes):
            jobs.append((circuit, [qubit for qubit in readout.qubits if qubit is not None]))
            continue
        for pauli in readout.paulis:
            (turned,) = measuring(circuit, SparsePauliOp(pauli).paulis, ())
            turned.data = [instruction for instruction in turned.data if instruction.name != "measure"]
            jobs.append((turned, np.flatnonzero(pauli.x | pauli.z).tolist()))
    found = iter(recorded(jobs, model))
    for _, readout, _ in cases:
        if isinstance(readout, Classes):
            chances = next(found)
            yield np.bincount(readout.table[: len(chances)], chances, readout.size)
            continue
        terms = zip(readout.paulis.to_labels(), found, strict=False)
        means = {label: p @ (-1.0) ** np.bitwise_count(np.arange(len(p))) for label, p in terms}
        yield [sum(c.real * means.get(label, 1) for label, c in op.to_list()) for op in readout.operators]


def exact(sim, angles):
    return sim.shifted(angles, NO_SLOTS, 0, 1, None)[:, 0, 0]


def displaced(sim, angles, slots):
    """The outputs at each point of `shifted`, each from a run of its own."""
    moves = np.pi / 2 * np.eye(angles.shape[1])[slots]
    points = np.vstack([np.zeros(angles.shape[1]), moves, -moves])
    return np.array([[exact(sim, (row + move)[None])[0] for move in points] for row in angles])


def test_exact_values_match_aer():
    cases = [random_case(seed) for seed in range(40)]
    expected = oracle(
        [(lowered, readout, angles[2]) for _, lowered, readout, angles, _ in cases], *device()[:2]
    )
    for (sim, _, _, angles, _), values in zip(cases, expected, strict=True):
        np.testing.assert_allclose(exact(sim, angles)[2], values, atol=1e-9, rtol=0)


@pytest.mark.parametrize(("backend", "scheduling"), [(FakeFez, None), (FakeManilaV2, "asap")])
def test_a_routed_circuit_on_a_fake_backend_matches_aer(backend, scheduling):
    backend, ansatz = backend(), real_amplitudes(3, reps=1, entanglement="full")
    isa = transpile(ansatz, backend, optimization_level=1, seed_transpiler=0, scheduling_method=scheduling)
    operator = SparsePauliOp(["XYZ", "ZZI"], [1, 0.5]).apply_layout(isa.layout)
    lowered, readout, noise = lower(isa, isa.parameters), Observables([operator]), DeviceNoise(backend)
    row = np.random.default_rng(0).uniform(-3, 3, len(lowered.expressions))
    model = noise.aer_model(qubit for gate in lowered.gates for qubit in gate.qubits)
    found = exact(NoisySimulator(lowered, readout, noise), row[None])[0]
    assert ("delay" in lowered.circuit.count_ops()) == bool(scheduling)
    (expected,) = oracle([(lowered, readout, row)], backend, model)
    np.testing.assert_allclose(found, expected, atol=1e-9, rtol=0)


def test_the_model_of_some_qubits_is_that_part_of_aers():
    _, whole, noise = device()
    part = pickle.loads(pickle.dumps(noise)).aer_model([2, 1])
    assert part.noise_qubits == [1, 2]
    circuit = QuantumCircuit(4)
    circuit.sx(2)
    circuit.ecr(2, 1)
    circuit.delay(500, 1)
    found, expected = (recorded([(circuit.copy(), [1, 2])], model) for model in (part, whole))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("backward_runs", [0, 1000])
@pytest.mark.parametrize("seed", range(10))
def test_both_ways_to_shifts_match_plain_runs(monkeypatch, seed, backward_runs):
    monkeypatch.setattr(simulator, "BACKWARD_RUNS", backward_runs)
    if seed % 2:  # checkpoints, and many batches
        monkeypatch.setattr(plan, "_KEPT_PACKS", 0)
        monkeypatch.setattr(arrays, "BATCH", 64)
    sim, _, readout, angles, rng = random_case(seed, sampled=True)
    angles[1] = angles[0]
    slots = rng.permutation(angles.shape[1])[:8]
    expected = displaced(sim, angles, slots)
    np.testing.assert_allclose(sim.shifted(angles, slots, 0, 1, rng)[:, 0], expected, atol=1e-12)
    np.testing.assert_allclose(sim.shifted(angles, slots, 10**14, 2, rng)[:, 0], expected, atol=2e-6)
    weights = rng.normal(size=(3, 2, readout.size))
    outputs, derivatives = sim.adjoint(angles, slots, weights)
    slopes = (expected[:, 1 : 1 + len(slots)] - expected[:, 1 + len(slots) :]) / 2
    np.testing.assert_allclose(outputs, expected[:, 0], atol=1e-12)
    np.testing.assert_allclose(derivatives, slopes @ weights.swapaxes(1, 2), atol=1e-12)


def test_checkpoints_do_not_change_the_values(monkeypatch):
    lowered, readout = random_circuit(np.random.default_rng(1), 120), Classes(range(4), int, 16)
    angles = np.random.default_rng(2).normal(size=(2, len(lowered.expressions)))
    job = angles, np.arange(angles.shape[1]), np.eye(2, 16)[None]
    whole = NoisySimulator(lowered, readout, device()[2])
    monkeypatch.setattr(plan, "_KEPT_PACKS", 0)
    lean = NoisySimulator(lowered, readout, device()[2])
    assert lean._plan.packs < whole._plan.packs / 2
    for found, expected in zip(lean.adjoint(*job), whole.adjoint(*job), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("room", [0, 1 << 20])
@pytest.mark.parametrize("seed", range(8))
def test_encoded_states_are_reused_and_change_nothing(monkeypatch, seed, room):
    rng = np.random.default_rng(seed)
    lowered, readout = random_circuit(rng, 50), random_readout(rng)
    slots = np.arange(len(lowered.expressions))
    late = [slot for slot in slots[-3 - seed :] if isinstance(lowered.expressions[slot], Parameter)]
    whole = NoisySimulator(lowered, readout, device()[2])
    monkeypatch.setattr(evolution, "_cheapest", lambda planner: planner(True))
    monkeypatch.setattr(evolution, "_ENCODED", room)
    trained = replace(lowered, weights=frozenset(lowered.expressions[slot] for slot in late))
    split = NoisySimulator(trained, readout, device()[2])
    angles = rng.normal(size=(4, len(slots)))
    for rows, wanted in (([0, 1, 1], late), ([2, 0, 3], late), ([1, 0], slots), ([3, 1], late[:1])):
        angles[:, late] = rng.normal(size=len(late))
        angles[3, late] += 1
        found, expected = (sim.shifted(angles[rows], wanted, 0, 1, None) for sim in (split, whole))
        np.testing.assert_allclose(found, expected, atol=1e-12)
        weights = rng.normal(size=(1, 1, readout.size))
        found, expected = (sim.adjoint(angles[rows], wanted, weights)[1] for sim in (split, whole))
        np.testing.assert_allclose(found, expected, atol=1e-12)
    assert len(split._evolution._encoded) == (4 if room else 0)


def bell(operator, **options):
    circuit = QuantumCircuit(4)
    circuit.rx(Parameter("a"), 2)
    circuit.cx(2, 1)
    readout = Observables([SparsePauliOp.from_list(operator)])
    return NoisySimulator(lower(circuit, circuit.parameters), readout, device()[2], sampled=True, **options)


def test_terms_of_one_basis_share_their_shots():
    sim, rng = bell([("IZII", 1), ("IIZI", 1)]), np.random.default_rng(0)
    mean, variance = sim.shifted(np.full((20_000, 1), 1.3), NO_SLOTS, 5, 2, rng)[:, :, 0, 0].T
    square = exact(bell([("IZZI", 2), ("IIII", 2)]), np.array([[1.3]]))[0, 0]
    center = exact(sim, np.array([[1.3]]))[0, 0]
    assert mean.mean() == pytest.approx(center, abs=0.02)
    assert [mean.var(), variance.mean()] == pytest.approx([(square - center**2) / 10] * 2, rel=0.04)


def test_bases_take_their_own_copies():
    sim, rng = bell([("IZZI", 1), ("IYXI", 0.5), ("IIII", 3)]), np.random.default_rng(0)
    angles = np.full((12_000, 1), 1.3)
    mean, variance = sim.by_basis(angles, 2, np.tile([[3, 1], [1, 0]], (6000, 1)), rng)[..., 0].swapaxes(0, 1)
    np.testing.assert_allclose(variance[::2].mean(axis=0), mean[::2].var(axis=0), rtol=0.08)
    assert mean[::2].mean(axis=0).sum() + 3 == pytest.approx(exact(sim, angles[:1])[0, 0], abs=0.02)
    assert not mean[1::2, 1].any()


def test_the_best_outcome_covers_the_qubits_that_are_not_read():
    sim = bell([("IZII", 1), ("IIII", 3)], keep_best=True)
    best = sim._readout.keep_best()
    sim.shifted(np.array([[np.pi]]), NO_SLOTS, 1000, 1, np.random.default_rng(0))
    assert (best.value, best.state) == (2, 0b0110)
    assert 0.6 < best.probability < 0.95


def test_an_executor_does_not_change_the_result():
    found = []
    for executor in (None, ThreadPoolExecutor(2)):
        sim, _, _, angles, rng = random_case(3, sampled=True, executor=executor)
        found.append(sim.shifted(angles, np.arange(angles.shape[1]), 100, 1, rng))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("shots", [0, 10])
def test_requests_with_nothing_to_simulate(shots):
    rng = np.random.default_rng(0)
    assert bell([("IZII", 1)]).shifted(np.empty((0, 1)), [0], shots, 1, rng).shape == (0, 2, 3, 1)
    constant = bell([("IIII", 2)]).shifted(np.ones((1, 1)), [0], shots, 1, rng)
    assert constant[0, :, :, 0].tolist() == [[2] * 3, [0] * 3]


def chain(width, reps):
    target = Target(num_qubits=width)
    for name, places in (
        ("ry", [(q,) for q in range(width)]),
        ("cx", [(q, q + 1) for q in range(width - 1)]),
    ):
        target.add_instruction(STANDARD[name], dict.fromkeys(places, InstructionProperties(error=0.01)))
    circuit = real_amplitudes(width, reps=reps, entanglement="pairwise")
    return lower(circuit, circuit.parameters), Observables([SparsePauliOp("Z" * width)]), DeviceNoise(target)


def test_only_the_qubits_that_are_entangled_at_once_count():
    lowered, readout, noise = chain(60, 2)
    sim = NoisySimulator(lowered, readout, noise, sampled=True)
    # With no rotation, Z errors do nothing, and each depolarizing error shrinks the Pauli that passes it.
    pauli, expected = readout.paulis[0], 1.0
    for gate in reversed(lowered.gates):
        if pauli.z[list(gate.qubits)].any():
            expected *= 1 - 0.01 * (2 if gate.pauli else 4 / 3)
        if not gate.pauli:
            pauli = pauli.evolve(STANDARD["cx"], list(gate.qubits))
    assert exact(sim, np.zeros((1, 180)))[0, 0] == pytest.approx(expected, rel=1e-9)
    with pytest.raises(ValueError, match="device's noise: its density matrix is too large"):
        NoisySimulator(*chain(30, 30))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda c: c.h(0), "no 'h' on the qubits [0]"),
        (lambda c: c.cx(0, 2), "no 'cx' on the qubits [0, 2]"),
        (lambda c: c.ccx(0, 1, 2), "'ccx'"),
        (lambda c: c.measure(0, 0), "'measure'"),
        (lambda c: c.delay(Parameter("t"), 0), "delay"),
    ],
)
def test_what_cannot_be_simulated_is_named_if_it_matters(build, reason):
    circuit = QuantumCircuit(4, 1)
    build(circuit)
    circuit.x(0)
    lowered, noise = lower(circuit, []), device()[2]
    with pytest.raises(ValueError, match=re.escape(reason)):
        NoisySimulator(lowered, Classes([0], int, 2), noise)
    with pytest.raises(ValueError, match="measures a qubit twice"):
        NoisySimulator(lowered, Classes([3, 3], int, 4), noise)
    assert (
        exact(NoisySimulator(lowered, Classes([3], int, 2), noise), np.zeros((1, len(lowered.expressions))))[
            0, 0
        ]
        > 0.9
    )


def test_a_part_of_a_circuit_keeps_its_idle_time():
    circuit, angles = QuantumCircuit(4), ParameterVector("a", 2)
    circuit.rx(angles[0], 0)
    circuit.rx(angles[1], 1)
    circuit.delay(2000, [0, 1])
    circuit.x([0, 1])
    lowered, readout, noise = lower(circuit, angles), Classes([1], int, 2), device()[2]
    part = lowered.keeping([gate for gate in plan.noisy_gates(lowered) if gate.qubits == (1,)])
    whole, alone = (exact(NoisySimulator(c, readout, noise), np.ones((1, 2))) for c in (lowered, part))
    np.testing.assert_array_equal(alone, whole)


@pytest.mark.parametrize("backend", ["fake_fez", AerSimulator(noise_model=NoiseModel())])
def test_a_backend_without_a_calibration_is_refused(backend):
    with pytest.raises(TypeError, match="backend"):
        DeviceNoise(backend)
