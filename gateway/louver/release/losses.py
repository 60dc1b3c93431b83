"""What an anonymised table has lost, for its report. A suppressed row has lost all."""

from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np
import pyarrow.compute as pc

from louver.release import Floats, Integers
from louver.release.columns import Column
from louver.release.criteria import Judge
from louver.release.plots import COMMON, MOST_PLOTS, marginal
from louver.release.scales import Cells, Scale
from louver.reports.page import Section, percent

_LIMITS: Final = (
    "k-anonymity holds for this file alone, and only against someone who knows no more than the "
    "quasi-identifiers. A second release of the same people can undo it. For the public, or for repeated "
    "releases, choose `louver release synthesize`."
)


def loss_sections(
    before: Mapping[str, Column],
    after: Mapping[str, Column],
    generalized: Sequence[tuple[Scale, Cells]],
    written: Integers,
    judge: Judge,
    notes: Sequence[str],
) -> list[Section]:
    everyone = np.arange(len(judge.people[0].codes))
    losses = {
        cells.column.name: 1 - (1 - cells.loss[written]).sum() / len(everyone) for _, cells in generalized
    }
    facts = {
        "Information loss (NCP)": percent(sum(losses.values()) / (len(losses) or 1)),
        "Rows written": f"{len(written):,}",
        "Rows suppressed": f"{len(everyone) - len(written):,}",
    }
    spread = {scale.column.name: (scale.column, cells.rows) for scale, cells in generalized}
    plots = []
    for name in [*losses, *(name for name in after if name not in losses)][:MOST_PLOTS]:
        column, rows = spread.get(name) or (before[name], _counted_as(after[name], before[name]))
        holders = judge.people[0].among(everyone, column.codes, len(column.texts))
        series = {"before": np.bincount(column.codes), "after": rows}
        plot = marginal(column, series, holders >= max(judge.criteria.k, COMMON))
        plots.append(plot._replace(title=f"{name}, lost {percent(losses[name])}") if name in losses else plot)
    spreading = "A generalised row is spread evenly over the values that its cell covers."
    return [
        Section("What was lost", facts, notes, told=True),
        Section("Marginals before and after", notes=[spreading], plots=plots),
        Section("Limits", notes=[_LIMITS]),
    ]


def _counted_as(after: Column, before: Column) -> Floats:
    """How many rows of `after` have each value of `before`. A new value counts for the next below."""
    places = pc.index_in(after.texts, before.texts, skip_nulls=False).fill_null(0).to_numpy().astype(np.int64)
    places[: len(after.numbers)] = (np.searchsorted(before.numbers, after.numbers, "right") - 1).clip(0)
    return np.bincount(places[after.codes], minlength=len(before.texts)).astype(np.float64)
