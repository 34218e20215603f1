"""Light cones under a device's noise, against the whole density matrix."""

import numpy as np
import pytest
from qiskit import transpile
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp
from qiskit_ibm_runtime.fake_provider import FakeFez

from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.simulator import simulator_for
from qiskit_wsbd.simulator.cones import NoisyCones, windows
from qiskit_wsbd.simulator.density import DeviceNoise, NoisySimulator
from tests.wide import chain, ising

NO_SLOTS = np.empty(0, int)


@pytest.fixture(scope="module")
def noise():
    return DeviceNoise(FakeFez())


def on_device(circuit, operator, noise):
    isa = transpile(circuit, target=noise.target, optimization_level=1, seed_transpiler=0)
    return lower(isa, isa.parameters), operator.apply_layout(isa.layout)


@pytest.mark.parametrize("entangler", ["cz", "cx"])
def test_values_shifts_and_derivatives_are_those_of_the_whole(entangler, noise, monkeypatch):
    monkeypatch.setattr(windows, "_LETTERS", 4)
    circuit, operator = on_device(
        chain(9, 2, entangler), ising(9) + SparsePauliOp("Y" * 9) + SparsePauliOp("I" * 9), noise
    )
    readout, rng = Observables([operator, operator[:3]]), np.random.default_rng(0)
    angles, slots = rng.uniform(0, 6, (2, len(circuit.expressions))), rng.permutation(54)[:9]
    whole, cones = NoisySimulator(circuit, readout, noise), NoisyCones(circuit, readout, noise)
    expected = whole.shifted(angles, slots, 0, 1, rng)
    assert cones.shifted(angles, slots, 0, 1, rng) == pytest.approx(expected, abs=1e-12)
    assert cones.shifted(angles, slots, 10**14, 1, rng) == pytest.approx(expected, abs=1e-5)
    weights = rng.normal(size=(2, 2, 2)) * [[1, 1], [0, 1]]
    for found, true in zip(*(e.adjoint(angles, slots, weights) for e in (cones, whole)), strict=True):
        assert found == pytest.approx(true, abs=1e-12)


@pytest.mark.parametrize("spread", [0, 2])  # at 0 the ZZ terms vary, and covary, only through errors
def test_outputs_covary_as_under_real_shots(spread, noise):
    circuit, operator = on_device(chain(8, 1), ising(8), noise)
    rng = np.random.default_rng(0)
    x = dict(zip(chain(8, 1).parameters, rng.uniform(0, spread, 32), strict=True))
    by_name = {parameter.name: value for parameter, value in x.items()}
    angles = np.array(
        [[e.bind_all({p: by_name[p.name] for p in e.parameters}) for e in circuit.expressions]], float
    )
    readout = Observables([*operator, operator])
    engines = NoisySimulator(circuit, readout, noise, sampled=True), NoisyCones(circuit, readout, noise)
    real, normal = (e.shifted(angles, NO_SLOTS, 10**9, 1, rng)[0, 1, 0] * 1e9 for e in engines)
    assert normal == pytest.approx(real, rel=0.01)
    real, normal = (e.shifted(angles[[0] * 6000], NO_SLOTS, 999, 1, rng)[:, 0, 0] for e in engines)
    support = operator.paulis.x | operator.paulis.z
    modelled = np.pad(support @ support.T | bool(spread), (0, 1), constant_values=True)
    assert np.corrcoef(normal.T)[modelled] == pytest.approx(np.corrcoef(real.T)[modelled], abs=0.07)
    assert normal.var(axis=0) == pytest.approx(real.var(axis=0), rel=0.1)

    single, copies = Observables([operator]), np.array([[1, 3], [0, 1]])
    engines = NoisySimulator(circuit, single, noise, sampled=True), NoisyCones(circuit, single, noise)
    real, normal = (e.by_basis(angles[[0, 0]], 10**9, copies, rng) for e in engines)
    assert normal[:, 0] == pytest.approx(real[:, 0], abs=1e-3)
    assert normal[:, 1] == pytest.approx(real[:, 1], rel=0.01 if spread else 0.06, abs=0)


def test_a_wide_circuit_gives_each_term_its_own_value(noise):
    circuit, operator = on_device(chain(30, 2), ising(30), noise)
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 6, (1, len(circuit.expressions)))
    cones = simulator_for(circuit, Observables(list(operator)), noise=noise, sampled=True)
    found = cones.shifted(angles, NO_SLOTS, 10**14, 1, rng)[0, 0, 0]
    for term in (0, 15, 45):
        alone = simulator_for(circuit, Observables([operator[term]]), noise=noise)
        assert isinstance(alone, NoisySimulator)
        assert found[term] == pytest.approx(alone.shifted(angles, NO_SLOTS, 0, 1, rng)[0, 0, 0, 0], abs=1e-6)


def test_a_deep_circuit_is_refused_by_its_term(noise):
    circuit, operator = on_device(efficient_su2(40, entanglement="pairwise", reps=14), ising(40), noise)
    with pytest.raises(ValueError, match=r"device's noise.*Light cones.*term [XZ]+ on the qubits"):
        simulator_for(circuit, Observables([operator]), noise=noise)


@pytest.mark.parametrize("entangler", ["cz", "cx"])
def test_a_sum_keeps_its_variance_through_two_layers_and_shifts(entangler, noise):
    circuit, operator = on_device(chain(9, 2, entangler), ising(9), noise)
    readout, rng = Observables([operator]), np.random.default_rng(0)
    angles = rng.uniform(0, 6, (6, len(circuit.expressions)))
    engines = NoisySimulator(circuit, readout, noise, sampled=True), NoisyCones(circuit, readout, noise)
    real, normal = (e.shifted(angles, [3, 30], 10**9, 2, rng)[:, 1] for e in engines)
    assert normal == pytest.approx(real, rel=0.02, abs=0)
