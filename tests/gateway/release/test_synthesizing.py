import datetime as dt
import random
import re
from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from louver.noise.accounting import total_of
from louver.noise.curator import Curator
from louver.release import synthesizing
from louver.statistics.examples.features import Examples, Feature
from louver_connectors.types import INT8, TEXT
from testbed.stores import Table

SYNTHESIZE = "synthesize t --role analyst"


def test_values_come_out_in_their_own_types(home, clinic_tables):
    home.clinic(tables=clinic_tables(3000)).release(
        "synthesize patients --role analyst --spend 50 --out s.parquet"
    )
    table = pq.read_table(home.out / "s.parquet")
    types = dict(zip(table.schema.names, table.schema.types, strict=True))
    assert not {"id", "name"} & set(types)
    assert [types[name] for name in ("age", "joined", "insured", "pay")] == [
        pa.int32(),
        pa.date32(),
        pa.bool_(),
        pa.decimal128(8, 2),
    ]
    frame = table.to_pandas()
    assert abs(len(frame) - 3000) < 30
    assert abs(frame["age"].isna().mean() - 1 / 17) < 0.02 and abs(frame["age"].mean() - 54) < 3
    assert abs(frame["city"].isna().mean() - 1 / 23) < 0.02 and frame["city"].nunique() == 6
    assert abs(frame["insured"].mean() - 1 / 3) < 0.03 and abs(frame["pay"].astype(float).mean() - 5000) < 250
    assert frame["joined"].between(dt.date(1987, 1, 1), dt.date(2018, 1, 1)).all()
    assert "50" in home.louver("budget").stdout
    assert [record["spent"] for record in home.audit() if record["kind"] == "job"] == [50]


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_what_columns_say_together_is_kept(home, delta):
    draw = random.Random(2)
    pairs = [(draw.randrange(2), draw.randrange(2)) for _ in range(4000)]
    moment = dt.datetime(2024, 3, 1, tzinfo=dt.UTC)
    rows = [
        (n, a, "xy"[b], a * b * draw.uniform(100, 200), moment + dt.timedelta(seconds=n * 60))
        for n, (a, b) in enumerate(pairs)
    ]
    types = {"id": "integer", "a": "integer", "b": "text", "paid": "double precision", "at": "timestamptz"}
    listed = {"a": {"tag": "public", "values": [0, 1]}, "paid": {"tag": "public", "between": [0, 500]}}
    home.people([Table("t", types, rows)], listed, delta).release(
        f"{SYNTHESIZE} --spend 100 --rows 2000 --out s.csv"
    )
    found = home.rows("s.csv")
    assert len(found) == 2000
    assert sum((float(row["paid"]) != 0) == (row["a"] + row["b"] == "1y") for row in found) > 1800
    assert all(
        0 <= float(row["paid"]) <= 500 and re.fullmatch(r"2024-0[23]-\d\d \d\d:\d\d:\d\d\+00", row["at"])
        for row in found
    )


def test_one_person_with_many_rows_shows_nowhere(home):
    rows = [(n, "common", 10 + n % 5) for n in range(500)] + [(7, "telltale", 987_654_321)] * 5000
    home.people([Table("t", {"id": "integer", "kind": "text", "amount": "integer"}, rows)], epsilon=5)
    said = home.release(f"{SYNTHESIZE} --spend 100 --out s.csv") + (home.out / "s.report.html").read_text()
    found = home.rows("s.csv")
    assert abs(len(found) - 500) < 80
    assert {row["kind"] for row in found} == {"common"} and max(int(row["amount"]) for row in found) < 10**6
    assert not re.search(r"telltale|987,?654|5,?500", said)


def test_columns_of_one_value_or_none_stay_so(home):
    types = {"id": "integer", "zero": "integer", "rate": "double precision", "nothing": "date"}
    home.people([Table("t", types, [(n, 0, 0.3, None) for n in range(1000)])])
    home.release(f"{SYNTHESIZE} --spend 100 --rows 100 --out s.csv")
    assert Counter(tuple(row.values()) for row in home.rows("s.csv"))["0", "0.3", ""] > 95


def test_what_can_be_refused_is_refused_free(home):
    home.people([Table("t", {"id": "integer", "a": "boolean"}, [(n, True) for n in range(50)])])
    (home.out / "s.csv").write_text("mine")
    assert "already exists" in home.refusal(f"{SYNTHESIZE} --out s.csv")
    assert "no public key" in home.refusal(f"{SYNTHESIZE} --out n.csv --encrypt-to x")
    assert "does not exist" in home.refusal(f"{SYNTHESIZE} --columns b --out n.csv")
    assert "statistics" in home.refusal("synthesize t --out n.csv")
    assert "spend must be" in home.refusal(f"{SYNTHESIZE} --spend 101 --out n.csv")
    home.release(f"{SYNTHESIZE} --spend 100 --out n.csv")
    assert "is spent" in home.refusal(f"{SYNTHESIZE} --out m.csv")


def test_no_rows_still_give_a_release_of_the_usual_shape(home):
    listed = {"n": {"tag": "public", "between": [1, 9]}}
    home.people([Table("t", {"id": "integer", "a": "boolean", "n": "integer", "free": "text"})], listed)
    assert "Left out free" in home.release(f"{SYNTHESIZE} --rows 20 --out s.csv")
    assert [list(row) for row in home.rows("s.csv")] == [["a", "n"]] * 20


class Replaying(Curator):
    """Notes how far each question's true answer is from that on a neighbouring table, and answers as that did."""

    def __init__(self, cost, earlier=None):
        super().__init__(cost)
        self.asked, self.excess, self._earlier = [], 0, earlier and iter(earlier.asked)

    def _answer(self, answer, truth, norm, sensitivity):
        if self._earlier:
            answer, other = next(self._earlier)
            self.excess = max(self.excess, np.linalg.norm((truth - other).ravel(), norm) / sensitivity)
        self.asked.append((answer, truth))
        return answer

    def add(self, totals, share, sensitivity):
        return self._answer(
            super().add(totals, share, sensitivity), totals, 1 if self.pure else 2, sensitivity
        )

    def choose(self, scores, share, sensitivity):
        return self._answer(super().choose(scores, share, sensitivity), scores, np.inf, sensitivity)

    def select(self, lists, share):
        return self._answer(super().select(lists, share), np.zeros(1), 1, 1)


def neighbours(monkeypatch, delta):
    """How many times its stated sensitivity one person moved any question, and whether the two models are equal."""
    monkeypatch.setattr(np.random, "default_rng", lambda: np.random.Generator(np.random.PCG64(0)))
    features = [Feature("a", TEXT, "label", None, None, True), Feature("b", INT8, "number", None, None, True), Feature("c", INT8, "number", None, (0, 999), True)]  # fmt: skip
    people = np.repeat(np.arange(2001), [2] * 2000 + [500])
    curator, drawn = None, []
    for own in (people[:4000], people):
        labels = pa.array(np.array(["x", "y", "z"])[own % 3]).dictionary_encode()
        examples = Examples(own, {"b": own % 3 * 10.0 + own % 7, "c": own % 1000 * 1.0}, {"a": labels})
        curator = Replaying(total_of(Fraction(20), delta), curator)
        model = synthesizing.learn(curator, features, examples, lambda _: None)
        drawn.append((model.rows, [Counter(texts.to_pylist()) for _, texts in model.draw(100)]))
        assert model.cap > 1 and model.measured and curator.left < 1e-6
    return curator.excess, drawn[0] == drawn[1]


@pytest.mark.parametrize("delta", [Fraction(1, 10**6), Fraction(0)])
def test_rows_reach_the_model_only_through_noise_that_is_large_enough(monkeypatch, delta):
    excess, alike = neighbours(monkeypatch, delta)
    assert alike and 0.99 < excess < 1.0001


def test_twin_rows_that_are_not_capped_are_caught(monkeypatch):
    monkeypatch.setattr(synthesizing, "_capped", lambda people, cap: np.arange(len(people)))
    assert neighbours(monkeypatch, Fraction(1, 10**6))[0] > 10


def test_twin_a_true_count_that_slips_by_is_caught(monkeypatch):
    measure = synthesizing.measure_columns

    def leaking(curator, domains, rows, *others):
        histograms, total, noise = measure(curator, domains, rows, *others)
        return histograms, total + len(rows) % 4000, noise

    monkeypatch.setattr(synthesizing, "measure_columns", leaking)
    assert not neighbours(monkeypatch, Fraction(1, 10**6))[1]
