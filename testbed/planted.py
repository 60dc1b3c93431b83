"""Bugs that the checks of private statistics must catch. Each takes pytest's `monkeypatch`."""

from louver.noise import mechanisms
from louver.sql.tree import Column
from louver.statistics.measures import caps, clipping, totals
from louver_connectors.types import INT4


def half_the_noise(monkeypatch):
    draw = mechanisms._draw
    monkeypatch.setattr(mechanisms, "_draw", lambda scale, *rest: draw(scale / 2, *rest))


def no_clipping(monkeypatch):
    whole = clipping.factor(0, 0)[0]
    monkeypatch.setattr(clipping, "factor", lambda band, cap: (int(clipping.edge(band - cap) * whole), 0))


def clipping_by_row(monkeypatch):
    """For a query on one table whose first column numbers its rows."""
    per_person = totals.per_person

    def per_row(rows, *rest):
        return per_person(rows._replace(person=Column(INT4, rows.source.id, 0)), *rest)

    monkeypatch.setattr(totals, "per_person", per_row)


def no_threshold(monkeypatch):
    monkeypatch.setattr(mechanisms.Threshold, "select", lambda self, totals: self.noise.add(totals))


def bound_from_the_data(monkeypatch):
    monkeypatch.setattr(caps, "choose_cap", lambda people, *_: caps.Cap(max(people)))
