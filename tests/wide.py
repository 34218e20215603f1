"""Shallow circuits and local observables, for the tests of light cones."""

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import n_local
from qiskit.quantum_info import SparsePauliOp, random_unitary


def chain(width, layers=2, entangler="cz"):
    return n_local(width, ["ry", "rz"], entangler, "pairwise", reps=layers)


def ising(width):
    terms = [("ZZ", [q, q + 1], -1.0) for q in range(width - 1)] + [("X", [q], -0.8) for q in range(width)]
    return SparsePauliOp.from_sparse_list(terms, width)


def local_terms(width, count, rng):
    """Random terms on one or two neighbouring qubits."""
    terms = []
    for size in rng.integers(1, 3, count):
        first = rng.integers(width - size + 1)
        terms.append(("".join(rng.choice(list("XYZ"), size)), range(first, first + size), rng.normal()))
    return SparsePauliOp.from_sparse_list(terms, width)


def mixed_circuit(width, gates, rng, resets=False):
    """Gates of every kind on neighbouring qubits: Clifford or not, fixed or variable."""
    plain = {"h": 1, "s": 1, "t": 1, "sx": 1, "cx": 2, "cz": 2, "swap": 2, "ch": 2, "ccx": 3}
    turning = {"rx": 1, "ry": 1, "rz": 1, "rzz": 2, "rxx": 2, "cry": 2, "cp": 2}
    sizes = plain | turning | {"unitary": 2} | ({"reset": 1} if resets else {})
    circuit = QuantumCircuit(width)
    circuit.ry(Parameter("first"), 0)
    for i, name in enumerate(rng.choice([*sizes, *turning, "ry", "ry"], gates)):
        qubits = (rng.integers(width - sizes[name] + 1) + rng.permutation(sizes[name])).tolist()
        if name == "unitary":
            circuit.unitary(random_unitary(4, seed=rng), qubits)
        elif name in turning:
            getattr(circuit, name)(Parameter(f"p{i}") if rng.random() < 0.75 else rng.normal(), *qubits)
        else:
            getattr(circuit, name)(*qubits)
    return circuit
