"""Trains one model on the people of all parties of a joint source. No row and no party's gradient leaves it.

Every party runs the steps of local training, on sums that are added in secret and opened only with all
parties' noise in them. That noise allows for a person who is at several parties. Nobody is charged until
all have found the recipe sound, their columns alike, and their budgets enough.
"""

from typing import Final

from msgspec import Struct

from louver.errors import BAD_VALUE, Refusal
from louver.joint.jobs import Job
from louver.noise.curator import Curator
from louver.pipeline.jobs.examples import paid_table
from louver.pipeline.joint import Work, lead
from louver.pipeline.session import Session
from louver.statistics.examples.features import Feature
from louver.training.fitting import fit
from louver.training.jobs import Plan, model_of, plan_for
from louver.training.model import Model
from louver.training.recipes import Recipe
from louver_connectors.types import NUMBERS


class Proposal(Struct, frozen=True):
    recipe: Recipe
    spend: str


async def train_jointly(session: Session, recipe: Recipe) -> Model:
    async with paid_table(session, f"train {recipe.method}", recipe.table) as table:
        recipe = plan_for(table, recipe).recipe
    return await lead(session, TRAIN, Proposal(recipe, session.settings.get("louver.spend")))


async def _take_part(session: Session, job: Job, proposal: Proposal) -> Model:
    session.settings.set("louver.spend", proposal.spend)
    async with paid_table(session, f"train {proposal.recipe.method}", proposal.recipe.table) as table:
        plan = plan_for(table, proposal.recipe)
        own = [plan.target, *plan.features]
        await table.check(own)
        told = await job.exchange(own, list[Feature])
        for party, features in told.items():
            for mine, theirs in zip(own, features, strict=True):
                if _meaning(mine) != _meaning(theirs):
                    message = f"column {mine.name} is not the same at parties {job.me} and {party}"
                    raise Refusal(
                        BAD_VALUE, message, "Give it one name and type, and the same values or between."
                    )
        cost = await job.strictest(table.cost)
        examples = await table.read(own)
        # Types that differ only in size would lay out different bins.
        target, *features = told[job.leader]
        plan = Plan(plan.recipe, target, features)
        fitted = await job.apart(fit, Curator(cost), *plan, examples, None, job.count)
        return model_of(fitted, plan, table, session.source, cost, job.parties)


def _meaning(feature: Feature) -> object:
    """A number that is a label is spelled with as many decimals as its type has."""
    decimals = feature.kind == "label" and feature.type.name in NUMBERS and (feature.type.scale or 0)
    return feature.name, feature.kind, feature.values, feature.between, decimals


TRAIN: Final = Work("train", Proposal, _take_part)
