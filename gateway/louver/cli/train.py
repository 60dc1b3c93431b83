"""`louver train`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from louver.cli.job_options import FILE, FORMAT, SPEND, Option, listed, with_options
from louver.cli.options import Asker, Home, with_asker, with_home
from louver.cli.printing import notice, printable
from louver.errors import UNSUPPORTED, Refusal
from louver.files import saving
from louver.training.recipes import Recipe

if TYPE_CHECKING:
    from louver.training.model import Model

_EPOCHS = click.option(
    "--epochs", type=int, metavar="N", help="Passes over the people. [default: by the spend]"
)
_FOR_ALL = (
    click.argument("table"),
    click.option("--target", metavar="COL", required=True, help="The column to predict."),
    listed("--features", "The columns to predict from. [default: all but keys]"),
    SPEND,
    click.option("--out", metavar="MODEL", type=FILE, required=True, help="The model file to write."),
    click.option("--pca", type=int, metavar="K", help="Train on the first K principal components."),
    click.option("--l2", type=float, default=0.0, metavar="X", help="Penalise large weights this much more."),
)
_FOR_NETWORKS = (
    listed("--hidden", "Units in each hidden layer.", "N,N", default=["16"], show_default=True),
    click.option("--regression", is_flag=True, help="Predict a number, not a class."),
    _EPOCHS,
    click.option(
        "--batches", type=int, metavar="N", help="Batches in an epoch. [default: one per 60,000 people]"
    ),
    click.option(
        "--trades", type=float, default=0.0, metavar="RADIUS", help="Resist moving each number this far."
    ),
    click.option(
        "--beta", type=float, metavar="X", help="The weight of that resistance in the loss. [default: 3]"
    ),
    click.option(
        "--smoothing", type=float, default=0.0, metavar="SIGMA", help="Add this much noise to each number."
    ),
    click.option(
        "--scaled", is_flag=True, help="RADIUS and SIGMA are in standard deviations, not the columns' units."
    ),
)
_FOR_PATE = (
    click.option("--teachers", type=int, metavar="N", help="How many vote. [default: by the spend]"),
    click.option(
        "--public", type=FILE, metavar="FILE.csv", help="Public rows to vote on. [default: made-up ones]"
    ),
)
_METHODS: dict[str, tuple[str, tuple[Option, ...]]] = {
    "logistic": ("Predict a class by logistic regression.", (_EPOCHS,)),
    "linear": ("Predict a number by linear regression.", (_EPOCHS,)),
    "network": ("Train a small network by DP-SGD.", _FOR_NETWORKS),
    "pate": ("Teach a logistic student by the noisy votes of teachers.", _FOR_PATE),
}


@click.group("train")
def command() -> None:
    """Train a model that is safe to hand out. It is paid for from a statistics role's budget."""


def _train(
    home: Home, asker: Asker, spend: str | None, out: Path, public: Path | None = None, **asked: Any
) -> None:
    from louver.cli.opening import open_session, run
    from louver.training.jobs import train

    recipe = _recipe(click.get_current_context().command.name, asked)
    if out.suffix.lower() == ".onnx":
        raise click.UsageError(
            "--out is Louver's own model file. Make ONNX from it with `louver train export`."
        )

    async def trained() -> "Model":
        async with open_session(home, asker, spend) as session:
            if not session.open_source.policy.joint:
                return await train(session, recipe, public)
            if public:
                raise Refusal(UNSUPPORTED, "--public is a file of this party alone, and the source is joint")
            from louver.training.federated import train_jointly

            return await train_jointly(session, recipe)

    saving.require_replaceable(out, "model", _is_model)
    model = run(trained())
    with saving.writing(out):
        saving.replace(out, model.to_bytes())
    notice("\n".join([*_card(model), f"Wrote {out}"]))


def _recipe(method: str | None, asked: dict[str, Any]) -> Recipe:
    if asked.get("trades") and asked["beta"] is None:
        asked["beta"] = 3
    given = {name: value for name, value in asked.items() if value is not None}
    try:
        return msgspec.convert({"method": method, **given}, Recipe, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).replace("`", "").partition(" - at $.")
        raise click.UsageError(f"--{place.partition('[')[0]}: {cause}." if place else f"{cause}.") from None


for _name, (_help, _options) in _METHODS.items():
    _decorate = with_options(*_FOR_ALL, *_options, with_asker, with_home)
    command.command(_name, help=_help)(_decorate(_train))


@command.command()
@click.argument("model", type=FILE)
@FORMAT
def card(model: Path, form: str) -> None:
    """Show what a model predicts, from what, and what it cost."""
    from louver.training.model import load

    loaded = load(model)
    click.echo(
        msgspec.json.encode(loaded.card) if form == "json" else "\n".join(map(printable, _card(loaded)))
    )


@command.command()
@click.argument("model", type=FILE)
@click.option("--out", metavar="FILE.onnx", type=FILE, required=True, help="The file to write.")
def export(model: Path, out: Path) -> None:
    """Write a model as ONNX. This costs nothing."""
    from louver.training.exporting import to_onnx
    from louver.training.model import load

    loaded = load(model)
    saving.require_replaceable(out, "model", lambda older: older.suffix.lower() == ".onnx")
    with saving.writing(out):
        saving.replace(out, to_onnx(loaded))


def _card(model: "Model") -> list[str]:
    card, recipe, privacy = model.card, model.card.recipe, model.card.privacy
    lines = [
        f"Model:    {recipe.method}, trained {card.trained} on {card.source}.{recipe.table}, "
        f"about {card.people:,} people",
        f"Predicts: {recipe.target} ({', '.join(model.classes) or 'a number'})",
        f"From:     {', '.join(model.encoding.names)}",
    ]
    if privacy is None:
        return [*lines, "Privacy:  none"]
    rho = "" if privacy.rho is None else f" (zCDP rho {privacy.rho:.4g})"
    steps = ", ".join(f"{step} {share:.0%}" for step, share in privacy.shares.items())
    return [
        *lines,
        f"Privacy:  epsilon {privacy.epsilon:g}, delta {privacy.delta:g}{rho}, for each {privacy.protects} "
        "with all their rows",
        f"Spent:    {privacy.spent:g} of budget {privacy.budget}: {steps}",
        *[f"Parties:  {', '.join(privacy.parties)}"] * bool(privacy.parties),
        *(f"notice: {text}" for text in card.notices),
    ]


def _is_model(path: Path) -> bool:
    from louver.training.model import load

    with suppress(Refusal):
        return bool(load(path))
    return False
