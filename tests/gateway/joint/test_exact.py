import numpy as np
import pytest

from louver.errors import Fault, Refusal
from louver.pipeline.joint import lead
from louver.pipeline.joint.exact import LEAST_SQUARES, SUM, Named
from testbed.parties import Stage, joint_policies

CHANCE = np.random.default_rng(1)
POINTS = {
    name: CHANCE.normal([5e5, 0, 0], [1e4, 0.01, 1], (size, 3)).round(5)
    for name, size in (("a", 40), ("b", 1), ("c", 25))
}
for points in POINTS.values():
    points[:, 2] = (points[:, 2] + points[:, 0] / 4 - 900 * points[:, 1]).round(5)
QUERIES = {
    "sums": {
        "totals": "select sum(x) as x, sum(y) as y, count(*) as n, null::int as nothing from points where y > $1",
        "rows": "select x from points",
        "huge": "select sum(x) * 1e9 from points",
    },
    "least_squares": {
        "plane": "select x, y, 1 as constant, z from points",
        "extremes": "select x * -25 as large, y / 1e4 as small, x * 25 - y as target from points",
        "twice": "select x, 3 * x as again, z from points where x > 505000 and y > 0.01",
        "huge": "select x * 1e6 as x, z from points",
    },
}


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder, sources = tmp_path_factory.mktemp("points"), {}
    for name, points in POINTS.items():
        (folder / f"{name}-data").mkdir()
        np.savetxt(folder / f"{name}-data/points.csv", points, "%.5f", ",", header="x,y,z", comments="")
        sources[name] = {
            "url": str(folder / f"{name}-data"),
            "tables": {"points": {"person": "none", "columns": dict.fromkeys("xyz", "public")}},
        }
    policies = joint_policies(folder, sources, **QUERIES)
    policies["a"]["sources"]["shared"]["joint"]["sums"] = QUERIES["sums"] | {"own": "select 1"}
    with Stage(folder, policies) as stage:
        yield lambda work, name, *parameters: stage.run(
            lead(stage.session("a"), work, Named(name, list(parameters)))
        )


def test_a_sum_is_exact(opened):
    chosen = np.vstack([points[points[:, 1] > -0.005] for points in POINTS.values()])
    names, [row] = opened(SUM, "totals", "-0.005")
    assert names == ["x", "y", "n", "nothing"]
    assert list(map(float, row)) == pytest.approx([*chosen.sum(0)[:2], len(chosen), 0], abs=1e-6)


def test_least_squares_agrees_with_numpy_on_columns_of_very_different_sizes(opened):
    pooled = np.vstack(list(POINTS.values()))
    expected = np.linalg.lstsq(np.c_[pooled[:, :2], np.ones(len(pooled))], pooled[:, 2])[0]
    assert list(map(float, opened(LEAST_SQUARES, "plane").rows[0])) == pytest.approx(expected, abs=2e-6)


def test_least_squares_at_both_ends_of_its_range(opened):
    assert list(map(float, opened(LEAST_SQUARES, "extremes").rows[0])) == pytest.approx([-1, -1e4], rel=1e-5)


@pytest.mark.parametrize(
    ("work", "name", "told"),
    [
        (SUM, "own", "party [bc] refused: the policy does not list this name"),
        (SUM, "select 1", "the policy does not list this name"),
        (SUM, "rows", "adding up something else"),
        (SUM, "huge", "must be within"),
        (LEAST_SQUARES, "twice", "the rows do not determine again"),
        (LEAST_SQUARES, "huge", "the squares of a column"),
    ],
)
def test_what_would_come_out_wrong_is_an_error(opened, work, name, told):
    with pytest.raises((Refusal, Fault), match=told):
        opened(work, name)
