"""Evaluate a parameter expression, and its derivatives, on arrays of values.

Qiskit binds one set of numbers at a time. Nearly all angles are sums of products of their variables, whose
coefficients a few bindings reveal; those are then evaluated for all samples at once. Only numbers are ever
bound: Qiskit's symbolic `gradient` and partial `bind` do not return on some nested expressions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

Expression: TypeAlias = ParameterExpression | float

# All products of k variables take 2**k bindings, so more variables are only tried singly and in pairs.
_MOST_FACTORS = 8
# Where coefficients are read: a large power of two, so that rounding hardly touches them.
_CORNER = 1024.0
_NUDGE = 1e-6


@dataclass(frozen=True)
class Polynomial:
    """constant + Σ coefficient·Π variables, with no variable twice in a product.

    Attributes:
        constant: Its value at zero.
        terms: Each product's coefficient, and the columns of its variables.
    """

    constant: float = 0.0
    terms: tuple[tuple[float, tuple[int, ...]], ...] = ()

    @property
    def columns(self) -> set[int]:
        """The variables that it depends on."""
        return {column for _, columns in self.terms for column in columns}

    def __call__(self, values: Sequence[np.ndarray]) -> np.ndarray | float:
        """Its value, where the arrays in `values` broadcast against each other."""
        products = (math.prod((values[c] for c in columns), start=factor) for factor, columns in self.terms)
        return sum(products, self.constant)

    def derivative(self, column: int) -> Polynomial:
        """Its derivative by one variable."""
        terms = [
            (factor, tuple(c for c in columns if c != column))
            for factor, columns in self.terms
            if column in columns
        ]
        return Polynomial(sum(factor for factor, rest in terms if not rest), tuple(t for t in terms if t[1]))


@dataclass(frozen=True)
class General:
    """Any other expression, such as `arccos(x)`, bound value by value. NaN where it has no real value.

    Attributes:
        expression: The expression.
        variables: The parameter behind each column that it reads.
    """

    expression: ParameterExpression
    variables: Mapping[int, Parameter]

    @property
    def columns(self) -> set[int]:
        """The variables that it depends on."""
        return set(self.variables)

    def __call__(self, values: Sequence[np.ndarray]) -> np.ndarray | float:
        """Its value, where the arrays in `values` broadcast against each other."""
        with np.errstate(all="ignore"):  # callers name the sample or weights behind a NaN
            return np.vectorize(self.at, otypes=[float])(*(values[column] for column in self.variables))

    def at(self, *numbers: float) -> float:
        """Its value at one number for each of `variables`."""
        try:
            return float(self.expression.bind_all(dict(zip(self.variables.values(), numbers, strict=True))))
        except (TypeError, ValueError, ZeroDivisionError, RuntimeError):
            return math.nan

    def derivative(self, column: int) -> Callable[[Sequence[np.ndarray]], np.ndarray | float]:
        """Its derivative by one variable, as a central difference that is good to about nine digits."""

        def slope(values: Sequence[np.ndarray]) -> np.ndarray | float:
            before, after = values[:column], values[column + 1 :]
            plus, minus = (self([*before, values[column] + h, *after]) for h in (_NUDGE, -_NUDGE))
            return (plus - minus) / (2 * _NUDGE)

        return slope


Formula = Polynomial | General


def parameters_of(expression: Expression) -> set[Parameter]:
    """The parameters that `expression` holds."""
    return expression.parameters if isinstance(expression, ParameterExpression) else set()


def formula_of(expression: Expression, columns: Mapping[Parameter, int]) -> Formula:
    """`expression`, with each parameter read from its entry in `columns`."""
    if isinstance(expression, Parameter):
        return Polynomial(0.0, ((1.0, (columns[expression],)),))
    if not (variables := {columns[p]: p for p in parameters_of(expression)}):
        return Polynomial(float(expression))
    general = General(expression, dict(sorted(variables.items())))
    if "abs(" in (text := str(expression)) or "sign(" in text:  # a few points could miss the kink
        return general
    for most in (1, 2, len(variables)) if len(variables) <= _MOST_FACTORS else (1, 2):
        if _agrees(polynomial := _interpolate(general, most), general):
            return polynomial
    return general


def _agrees(polynomial: Polynomial, general: General) -> bool:
    for scale in (0.9, -1.7, 31.0):
        point = {column: scale * math.sin(1.0 + i) for i, column in enumerate(general.variables)}
        guess = polynomial(point)  # type: ignore[arg-type]
        if not math.isclose(guess, general.at(*point.values()), rel_tol=1e-11, abs_tol=1e-13):
            return False
    return True


def _interpolate(general: General, most: int) -> Polynomial:
    """The polynomial that agrees with `general` at the corners of a cube, found from the lowest degree up."""
    columns = list(general.variables)
    constant = general.at(*[0.0] * len(columns))
    terms: dict[tuple[int, ...], float] = {}
    for degree in range(1, most + 1):
        for product in combinations(columns, degree):
            value = general.at(*(_CORNER * (column in product) for column in columns))
            lower = sum(
                factor * _CORNER ** len(part) for part, factor in terms.items() if set(part) < set(product)
            )
            if abs(rest := value - constant - lower) > 1e-14 * (abs(value) + abs(constant) + abs(lower)):
                factor = rest / _CORNER**degree
                # Whole coefficients have to be exact: they mark plain and periodic angles.
                whole = float(np.round(factor))
                terms[product] = whole if math.isclose(factor, whole, rel_tol=1e-14) else factor
    return Polynomial(constant, tuple((factor, product) for product, factor in terms.items()))
