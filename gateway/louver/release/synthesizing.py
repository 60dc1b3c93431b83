"""`release synthesize`: rows that are drawn from noisy marginals, and paid for from a budget.

Real rows reach the release and its report only through one `Curator`, which holds just what was charged.
That covers the number of rows, the domains, the edges of bins, and which marginals are measured.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from louver.errors import BAD_VALUE, TOO_BIG, Refusal
from louver.noise.curator import Curator
from louver.pipeline import Session
from louver.pipeline.jobs.examples import PaidTable, paid_table
from louver.pipeline.results import Field
from louver.release import Floats, Integers, Progress
from louver.release.columns import Column, shuffled
from louver.release.delivery import Delivery
from louver.release.domains import learn_domains, share_needed
from louver.release.marginals import Histogram, fit_mixture, measure_columns
from louver.release.mixture import Clique, Mixture
from louver.release.plots import MOST_PLOTS, marginal
from louver.release.writing import BATCH_ROWS, origin, table_file
from louver.reports.page import Page, Plot, Section, percent
from louver.statistics.examples.features import Examples, Feature
from louver_connectors.batches import ArrowBatch
from louver_connectors.store import Layout

_MOST_COLUMNS: Final = 100
_CAPS: Final = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
_FOR_PEOPLE: Final = 0.02
_TOO_FEW: Final = "Raise --spend, or give it `values` or `between` in the policy."


@dataclass(frozen=True)
class Synthesis:
    table: str
    columns: Sequence[str] = ()
    rows: int | None = None


class Model(NamedTuple):
    """What was learned, all noisy except the `codes` of its domains. It lacks the columns in `unlearned`."""

    histograms: Sequence[Histogram]
    mixture: Mixture
    measured: Sequence[Clique]
    rows: int
    cap: int
    noise: float
    unlearned: Sequence[str]

    def draw(self, count: int) -> Iterator[tuple[Integers, pa.StringArray]]:
        """For each column, the rows' cells and values."""
        random = np.random.default_rng()
        for own, groups in zip(self.histograms, self.mixture.draw(count), strict=True):
            order = np.flatnonzero(own.weights)[np.argsort(own.groups[own.weights > 0], kind="stable")]
            totals = np.bincount(own.groups, own.weights)
            spots = (np.cumsum(totals) - totals)[groups] + totals[groups] * random.random(count)
            cells = order[np.searchsorted(np.cumsum(own.weights[order])[:-1], spots, "right")]
            yield cells, own.domain.texts(cells, random.random(count))


def learn(curator: Curator, features: Sequence[Feature], examples: Examples, progress: Progress) -> Model:
    progress("learning the columns' domains")
    cap, people = _cap(curator, examples.people)
    part = min(max(share_needed(curator, len(features), people), 0.15), 0.55) if features[1:] else 0.9
    noise = curator.deviation(part * 0.7, curator.norm(len(features)))
    domains = learn_domains(curator, features, examples, people, noise)
    rows = _capped(examples.people, cap)
    histograms, total, noise = measure_columns(curator, domains, rows, cap, part * curator.left)
    learned = [own for own in histograms if own.weights.any() and own.rare < 0.5]
    if not learned:
        message = "no column's values stood out of the noise; the spend is not refunded"
        raise Refusal(
            BAD_VALUE, message, "Raise --spend, or give the columns `values` or `between` in the policy."
        )
    mixture, measured = fit_mixture(curator, learned, rows, cap, total, noise, progress)
    kept = {own.domain.feature.name for own in learned}
    return Model(
        learned, mixture, measured, round(total), cap, noise, [f.name for f in features if f.name not in kept]
    )


def _cap(curator: Curator, people: Integers) -> tuple[int, float]:
    """How many rows of each person will count, and the noisy number of people.

    A person falls in one bin of the histogram, so its sensitivity is 1.
    """
    sizes = np.bincount(people)
    counts = np.bincount(np.searchsorted(_CAPS[:-1], sizes[sizes > 0]), minlength=len(_CAPS))
    noisy = curator.add(counts, _FOR_PEOPLE, 1)
    sure = noisy * (noisy >= curator.tail(_FOR_PEOPLE, 1, 1e-3))
    if not sure.any():
        return 1, float(noisy.sum())
    # Noise grows with the cap, so it is worth having only while people fill half of it, and it adds rows.
    rows = np.minimum.outer(_CAPS, _CAPS) @ sure
    most = rows[rows >= 0.5 * _CAPS * sure.sum()].max()
    return int(_CAPS[(rows >= 0.9 * most).argmax()]), float(sure.sum())


def _capped(people: Integers, cap: int) -> Integers:
    """At most `cap` rows of each person, drawn at random."""
    rows = shuffled(len(people))
    rows = rows[np.argsort(people[rows], kind="stable")]
    return np.sort(rows[np.arange(len(rows)) - np.searchsorted(people[rows], people[rows]) < cap])


async def synthesize(session: Session, asked: Synthesis, delivery: Delivery, progress: Progress) -> Page:
    async with paid_table(session, "synthesize", asked.table) as table:
        features, path = _features(table, asked.columns), delivery.claim_file()
        progress(f"reading {table.name}")
        model = learn(Curator(table.cost), features, await table.read(features), progress)
        count = model.rows if asked.rows is None else asked.rows
        fields = [Field(own.domain.feature.name, own.domain.feature.type) for own in model.histograms]
        drawn = [np.zeros(own.domain.size) for own in model.histograms]
        with table_file(delivery, path, fields) as write:
            for start in range(0, count, BATCH_ROWS):
                progress(f"writing: {start:,} of {count:,} rows")
                cells, texts = zip(*model.draw(min(BATCH_ROWS, count - start)), strict=True)
                write(ArrowBatch(texts, Layout(tuple(field.type for field in fields))))
                for tally, own in zip(drawn, cells, strict=True):
                    tally += np.bincount(own, minlength=len(tally))
        left_out = [] if asked.columns else [name for name, own in table.features.items() if not own.usual]
        sections = _sections(session, table, model, drawn, left_out)
        page = Page(f"Synthetic rows of {table.name}", origin(session), sections)
        delivery.seal(page)
        delivery.publish()
        return page


def _features(table: PaidTable, names: Sequence[str]) -> list[Feature]:
    chosen = dict.fromkeys(map(table.feature, names)) or [own for own in table.features.values() if own.usual]
    if not chosen:
        raise Refusal(
            BAD_VALUE, f"table {table.name} has no column to synthesize, as each is a key or masked"
        )
    if len(chosen) > _MOST_COLUMNS:
        raise Refusal(
            TOO_BIG, f"at most {_MOST_COLUMNS} columns can be synthesized", "Name some with --columns."
        )
    return [replace(own, kind="label") if own.values else own for own in chosen]


def _sections(
    session: Session, table: PaidTable, model: Model, drawn: Sequence[Floats], left_out: Sequence[str]
) -> list[Section]:
    status = session.gateway.budgets.status_of(session.caller.user, table.budget)
    epsilon, delta = table.guarantee(table.cost)
    privacy = {
        "Epsilon of this release": f"{epsilon:.3g}",
        "Delta": f"{delta:.3g}",
        "Spent": f"{float(table.spend):g} of {table.budget.queries:,}",
        "Queries left": f"{status.queries_left:,}",
        "Epsilon of all this user's answers": f"{status.epsilon_used:.3g}",
    }
    who, chance = table.budget.protects, ", but for a chance of delta" if delta else ""
    linking = [
        f"No row is a real {who}'s, so a unique row singles nobody out. Whatever else is known, this release "
        f"changes the odds of a guess about one {who} at most {np.exp(min(epsilon, 700)):.3g}-fold{chance}.",
        "With this user's earlier releases and answers, it reveals no more than their joint epsilon allows.",
    ]
    names = [own.domain.feature.name for own in model.histograms]
    errors = [
        np.abs(own.weights / own.weights.sum() - after / (after.sum() or 1)).sum() / 2
        for own, after in zip(model.histograms, drawn, strict=True)
    ]
    facts = {
        "Rows written": f"{int(drawn[0].sum()):,}",
        "Noise on each count (95%)": f"± {1.96 * model.noise:,.0f}",
        "Distance from the noisy marginals": percent(float(np.mean(errors))),
    }
    notes = [f"Left out {name}: it is a key, or its mask leaves nothing to learn." for name in left_out]
    notes += [
        f"Left out {name}: its values did not stand out of the noise. {_TOO_FEW}" for name in model.unlearned
    ]
    notes += [
        f"About {percent(own.rare)} of rows have a rare value of {name}, for which others stand in."
        for name, own in zip(names, model.histograms, strict=True)
        if own.rare
    ]
    if model.cap > 1:
        notes.append(f"Up to {model.cap} rows of each {table.budget.protects} count.")
    if model.noise * 20 > model.rows:
        notes.append("There are few people for this spend, so the rows are mostly noise. Raise --spend.")
    together = "; ".join(" × ".join(names[at] for at in own) for own in dict.fromkeys(model.measured))  # noqa: RUF001
    plots = list(map(_plot, model.histograms[:MOST_PLOTS], drawn))
    return [
        Section("Uniqueness and linkage", privacy, linking),
        Section("What was lost", facts, notes, told=True),
        Section(
            "Marginals before and after",
            notes=[f"Before is noisy too. Measured together: {together or 'none'}."],
            plots=plots,
        ),
    ]


def _plot(histogram: Histogram, drawn: Floats) -> Plot:
    domain, cells = histogram.domain, np.arange(histogram.domain.size)
    numbers = domain.lows + (domain.highs - domain.lows) / 4
    column = Column(
        domain.feature.name, domain.feature.type, cells, domain.texts(cells, np.zeros(len(cells))), numbers
    )
    return marginal(column, {"before": histogram.weights, "after": drawn}, cells != domain.size - 2)
