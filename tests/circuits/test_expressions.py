import numpy as np
import pytest
from qiskit.circuit import ParameterVector

from qiskit_wsbd.circuits.expressions import Polynomial, formula_of

a, b, c = v = ParameterVector("v", 3)


@pytest.mark.parametrize(
    "expression",
    [
        a,
        2 * a - b + 0.5,
        2 * (np.pi - a) * (np.pi - b),
        a * b * c + a,
        3 / (-b * c) + a,
        a / b,
        a**2 * b,
        a * c.arccos(),
        a.sign() + a,
        abs(a) * b,
        (a + b).sin() - c,
        a - a + b,
    ],
    ids=str,
)
def test_a_formula_equals_qiskits_binding(expression):
    values = np.random.default_rng(0).uniform(-1, 1, (3, 6))
    formula = formula_of(expression, {p: i for i, p in enumerate(v)})
    expected = [expression.bind_all(dict(zip(v, column, strict=True))) for column in values.T]
    np.testing.assert_allclose(formula(list(values)), expected, rtol=1e-12)


def random_expression(rng, depth):
    if depth == 0:
        return v[rng.integers(3)]
    p, q = random_expression(rng, depth - 1), random_expression(rng, rng.integers(depth))
    forms = [
        lambda: p + q,
        lambda: p - q,
        lambda: p * q,
        lambda: 1.5 - p,
        lambda: p / (2 + c),
        p.sin,
        lambda: p**2,
    ]
    return forms[rng.integers(len(forms))]()


def test_random_formulas_equal_qiskits_binding():
    rng = np.random.default_rng(0)
    for _ in range(400):
        expression, values = random_expression(rng, 3), rng.uniform(-1, 1, 3)
        formula = formula_of(expression, {p: i for i, p in enumerate(v)})
        assert formula(list(values)) == pytest.approx(expression.bind_all(dict(zip(v, values, strict=True))))


def test_feature_maps_and_shifted_angles_have_exact_coefficients():
    columns = {p: i for i, p in enumerate(v)}
    assert formula_of(np.pi / 3 - b, columns) == Polynomial(np.pi / 3, ((-1.0, (1,)),))
    assert formula_of(a * b + c, columns).derivative(0) == Polynomial(0, ((1.0, (1,)),))
    assert formula_of(2 * (np.pi - a) * (np.pi - b), columns).terms[-1] == (2.0, (0, 1))


def test_a_weighted_sum_of_many_features_is_a_polynomial():
    many = ParameterVector("many", 17)
    expression = many[16] + sum(many[i] * many[8 + i] for i in range(8))
    terms = ((1.0, (16,)), *((1.0, (i, 8 + i)) for i in range(8)))
    assert formula_of(expression, {p: i for i, p in enumerate(many)}) == Polynomial(0.0, terms)
