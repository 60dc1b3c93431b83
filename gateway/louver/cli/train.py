"""`louver train`."""

import csv
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from louver.cli.options import Asker, Command, Home, with_asker, with_home
from louver.cli.printing import notice, printable
from louver.errors import BAD_VALUE, UNSUPPORTED, Refusal
from louver.training.recipes import Recipe

if TYPE_CHECKING:
    from louver.training.model import Model

_FILE = click.Path(dir_okay=False, path_type=Path)
_EPOCHS = click.option(
    "--epochs", type=int, metavar="N", help="Passes over the people. [default: by the spend]"
)
_FOR_ALL = (
    click.argument("table"),
    click.option("--target", metavar="COL", required=True, help="The column to predict."),
    click.option("--features", metavar="A,B", help="The columns to predict from. [default: all but keys]"),
    click.option("--spend", metavar="N", help="Pay N ordinary queries, for less noise. [default: 1]"),
    click.option("--out", metavar="MODEL", type=_FILE, required=True, help="The model file to write."),
    click.option("--pca", type=int, metavar="K", help="Train on the first K principal components."),
    click.option("--l2", type=float, default=0.0, metavar="X", help="Penalise large weights this much more."),
)
_FOR_NETWORKS = (
    click.option(
        "--hidden", metavar="N,N", default="16", show_default=True, help="Units in each hidden layer."
    ),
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
        "--public", type=_FILE, metavar="FILE.csv", help="Public rows to vote on. [default: made-up ones]"
    ),
)
_METHODS: dict[str, tuple[str, tuple[Callable[[Command], Command], ...]]] = {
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

    async def job() -> None:
        with _replacing(out, _is_model) as write:
            async with open_session(home, asker, spend) as session:
                if not session.open_source.policy.joint:
                    model = await train(session, recipe, public)
                elif public:
                    raise Refusal(
                        UNSUPPORTED, "--public is a file of this party alone, and the source is joint"
                    )
                else:
                    from louver.training.federated import train_jointly

                    model = await train_jointly(session, recipe)
                write(model.to_bytes())
        notice("\n".join([*_card(model), f"Wrote {out}"]))

    run(job())


def _recipe(method: str | None, asked: dict[str, Any]) -> Recipe:
    for listed in ("features", "hidden"):
        if asked.get(listed) is not None:
            lines = csv.reader(asked[listed].splitlines(), skipinitialspace=True)
            asked[listed] = [part.strip() for line in lines for part in line if part.strip()]
            if not asked[listed]:
                raise click.UsageError(f"--{listed} lists nothing.")
    if asked.get("trades") and asked["beta"] is None:
        asked["beta"] = 3
    given = {name: value for name, value in asked.items() if value is not None}
    try:
        return msgspec.convert({"method": method, **given}, Recipe, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).replace("`", "").partition(" - at $.")
        raise click.UsageError(f"--{place.partition('[')[0]}: {cause}." if place else f"{cause}.") from None


for _name, (_help, _options) in _METHODS.items():
    _function = with_asker(with_home(lambda **options: _train(**options)))
    for _option in reversed((*_FOR_ALL, *_options)):
        _function = _option(_function)
    command.command(_name, help=_help)(_function)


@command.command()
@click.argument("model", type=_FILE)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
def card(model: Path, form: str) -> None:
    """Show what a model predicts, from what, and what it cost."""
    from louver.training.model import load

    loaded = load(model)
    click.echo(
        msgspec.json.encode(loaded.card) if form == "json" else "\n".join(map(printable, _card(loaded)))
    )


@command.command()
@click.argument("model", type=_FILE)
@click.option("--out", metavar="FILE.onnx", type=_FILE, required=True, help="The file to write.")
def export(model: Path, out: Path) -> None:
    """Write a model as ONNX. This costs nothing."""
    from louver.training.exporting import to_onnx
    from louver.training.model import load

    loaded = load(model)
    with _replacing(out, lambda older: older.suffix.lower() == ".onnx") as write:
        write(to_onnx(loaded))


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


@contextmanager
def _replacing(path: Path, is_older: Callable[[Path], bool]) -> Iterator[Callable[[bytes], None]]:
    """Fails at once if the file cannot be made. An older model stays until the new one is whole."""
    real = path.resolve()
    with _writing(path):
        if real.exists() and not (real.is_file() and (not real.stat().st_size or is_older(real))):
            raise Refusal(
                BAD_VALUE, f"{path} exists and is no model, so it is not replaced", "Choose another --out."
            )
        drafts = tempfile.TemporaryDirectory(prefix=".louver-", dir=real.parent)

    @_writing(path)
    def write(content: bytes) -> None:
        with Path(drafts.name, "model").open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(real)

    with drafts:
        yield write


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(BAD_VALUE, f"{path} cannot be written ({error.strerror})") from None


def _is_model(path: Path) -> bool:
    from louver.training.model import load

    with suppress(Refusal):
        return bool(load(path))
    return False
