"""A person's norm is no less than the true one, close to it, and the same in any order of their rows."""

import math
import random
from functools import reduce
from operator import add, mul, sub

import pytest

from louver.sql.tree import Column, Constant
from louver.statistics.measures import totals
from louver.statistics.terms import real
from louver_connectors.types import FLOAT8

PART = Column(FLOAT8, 0, 0)
CALLS = {"+": add, "-": sub, "*": mul, "<=": float.__le__, "abs": abs, "sqrt": math.sqrt, "least": min}
CALLS["case"] = lambda test, result, otherwise: result if test else otherwise
FOLDS = {"sum": lambda terms: reduce(add, terms), "max": max, "min": min}


def value_of(node, part=None):
    if node == PART or isinstance(node, Constant):
        return part if node == PART else float(node.text)
    return CALLS[node.name](*(value_of(arg, part) for arg in node.args))


def norm_of(parts, pure, counted=False):
    """As a store finds it that meets the parts in this order."""

    def fold(name, term):
        return real(FOLDS[name]([value_of(term, part) for part in parts]))

    return value_of(totals._norm(PART, fold, counted, pure))


def people(octaves):
    draw = random.Random(octaves)
    for _ in range(60):
        size = 10.0 ** draw.uniform(-50, 50)
        yield [draw.uniform(-1, 1) * size * 2 ** draw.uniform(0, octaves) for _ in range(draw.randint(1, 30))]


def is_orderless(parts, pure, counted=False):
    return len({norm_of(order, pure, counted) for order in (parts, parts[::-1], sorted(parts))}) == 1


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("octaves", [0, 12, 30, 60])
def test_a_norm_is_a_bound_that_follows_no_order(pure, octaves):
    for parts in people(octaves):
        true = math.fsum(map(abs, parts)) if pure else math.hypot(*parts)
        assert true * (1 - 1e-15) <= norm_of(parts, pure) <= true * (1.001 if not octaves else len(parts))
        assert is_orderless(parts, pure)


def test_a_plain_sum_would_follow_the_order():
    assert not all(is_orderless(parts, pure=False, counted=True) for parts in people(0))


@pytest.mark.parametrize("pure", [False, True])
def test_one_part_is_its_own_norm(pure):
    assert norm_of([-3.0], pure) == 3
