"""Trains one model for a session: checks all that can be checked for free, then pays, reads and fits."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from louver.errors import BAD_VALUE, TOO_BIG, Refusal
from louver.noise.accounting import Cost
from louver.noise.curator import Curator
from louver.pipeline.jobs.examples import PaidTable, paid_table
from louver.pipeline.session import Session
from louver.statistics.examples.features import Feature
from louver.training import sums
from louver.training.encoding import MAX_WIDTH
from louver.training.files import read_columns
from louver.training.fitting import Fitted, fit
from louver.training.model import FORMAT, Card, Model, Privacy
from louver.training.preparing import blank_column
from louver.training.recipes import MAX_FEATURES, Recipe
from louver.training.targets import MAX_CLASSES


class Plan(NamedTuple):
    """`recipe` names its table and columns as the policy does."""

    recipe: Recipe
    target: Feature
    features: list[Feature]


async def train(session: Session, recipe: Recipe, public: Path | None = None) -> Model:
    """Trains and pays. `public` is a CSV file of public rows, on which PATE's teachers vote."""
    async with paid_table(session, f"train {recipe.method}", recipe.table) as table:
        plan = plan_for(table, recipe)
        questions = None
        if public:
            questions = await asyncio.to_thread(read_columns, public, list(map(blank_column, plan.features)))
            if not len(questions):
                raise Refusal(BAD_VALUE, f"{public.name} has no rows")
        examples = await table.read([plan.target, *plan.features])
        fitted = await asyncio.to_thread(fit, Curator(table.cost), *plan, examples, questions)
        return model_of(fitted, plan, table, session.source, table.cost)


def plan_for(table: PaidTable, recipe: Recipe) -> Plan:
    """Refuses whatever the policy and the catalog alone show to be wrong."""
    target = _target(table.feature(recipe.target), recipe)
    usual = [feature for feature in table.features.values() if feature.usual and feature.name != target.name]
    features = [table.feature(name) for name in recipe.features] or usual
    names = [feature.name for feature in features]
    if not features:
        raise Refusal(BAD_VALUE, f"table {table.name} has no column to predict {target.name} from")
    if target.name in names:
        raise Refusal(BAD_VALUE, f"column {target.name} is the target, so it cannot be a feature too")
    if len(set(names)) < len(names):
        raise Refusal(BAD_VALUE, f"column {max(names, key=names.count)} is named twice among the features")
    if len(features) > MAX_FEATURES:
        raise Refusal(
            TOO_BIG, f"a model can have at most {MAX_FEATURES:,} features", "Choose with --features."
        )
    features = [replace(f, kind="label") if f.values and f.kind == "number" else f for f in features]
    widths = [len(f.values or range(MAX_WIDTH)) if f.kind == "label" else 1 for f in features]
    if (recipe.pca or 0) > sum(widths):
        raise Refusal(BAD_VALUE, f"--pca {recipe.pca} is more than the {sum(widths)} inputs that there are")
    if (recipe.trades or recipe.smoothing) and all(feature.kind == "label" for feature in features):
        raise Refusal(BAD_VALUE, "TRADES and smoothing move numbers, and no feature is one")
    # The least share that any step takes must still be possible to spend.
    Curator(table.cost).deviation(0.01 / (recipe.epochs or 100), sums.SENSITIVITY)
    recipe = replace(recipe, table=table.name, target=target.name, features=tuple(names))
    return Plan(recipe, target, features)


def _target(target: Feature, recipe: Recipe) -> Feature:
    if not recipe.classifies:
        if target.kind != "number":
            message = f"column {target.name} does not show numbers, so it cannot be a regression's target"
            raise Refusal(BAD_VALUE, message, "To predict a class, use `louver train logistic`.")
        return target
    if target.values and not 1 < len(target.values) <= MAX_CLASSES:
        listed = "only one class" if len(target.values) == 1 else f"{len(target.values):,} classes"
        message = f"the policy lists {listed} for column {target.name}; a classifier needs 2 to {MAX_CLASSES}"
        raise Refusal(BAD_VALUE, message)
    return replace(target, kind="label")


def model_of(
    fitted: Fitted, plan: Plan, table: PaidTable, source: str, cost: Cost, parties: tuple[str, ...] = ()
) -> Model:
    budget, rho = table.budget, None if cost.pure else float(cost.amount)
    (epsilon, delta), spent = table.guarantee(cost), float(table.spend)
    privacy = Privacy(budget.protects, epsilon, delta, rho, budget.name, spent, fitted.shares, parties)
    today = datetime.now(UTC).date().isoformat()
    card = Card(plan.recipe, source, today, fitted.people, privacy, tuple(fitted.notices))
    return Model(FORMAT, card, fitted.encoding, fitted.classes, [layer.tolist() for layer in fitted.layers])
