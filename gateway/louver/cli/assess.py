"""`louver assess`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import click

from louver.assessment import canaries as planted
from louver.assessment.findings import Finding, page_of, read_finding
from louver.cli.options import Asker, Home, with_asker, with_home
from louver.cli.printing import Table, notice, printable
from louver.errors import BAD_VALUE, NO_TABLE, Refusal
from louver.extras import need
from louver.reports.page import OPENING

if TYPE_CHECKING:
    from louver.assessment.owner import Owner
    from louver.assessment.subjects import Subject

Decorator = Callable[[Any], Any]

_FILE: Final = click.Path(dir_okay=False, path_type=Path)


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not math.isfinite(amount := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return float(amount)


def _file(name: str, help: str, required: bool = True) -> Decorator:
    return click.option(name, metavar="FILE.csv", type=_FILE, required=required, help=help)


def _names(name: str, help: str) -> Decorator:
    def split(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
        return [part.strip() for part in (text or "").split(",") if part.strip()]

    return click.option(name, metavar="A,B", callback=split, help=help)


def _count(name: str, default: int, least: int, most: int, help: str) -> Decorator:
    kind = click.IntRange(least, most)
    return click.option(name, metavar="N", type=kind, default=default, show_default=True, help=help)


def _limit(default: float, most: float, what: str) -> Decorator:
    help = f"It is a weakness past this {what}."
    return click.option("--limit", type=_Amount(0, most), default=default, show_default=True, help=help)


def _rows(default: int) -> Decorator:
    return _count("--rows", default, 20, 100_000, "The most rows to use of each file.")


_TARGET: Final = click.option(
    "--target", metavar="COLUMN", required=True, help="The column that is predicted."
)
_FEATURES: Final = _names("--features", "The columns to use, in order. [default: all others]")
_MODEL: Final = (
    click.option(
        "--model", metavar="NAME|FILE", required=True, help="A model of the policy, or a model file."
    ),
    _TARGET,
    _names("--features", "A served model's columns, in order. [default: as declared, or all others]"),
    _names("--classes", "A served model's classes, in order. [default: as they fit the rows]"),
)
_SIDES: Final = (
    _file("--members", "Rows that the model was trained on."),
    _file("--others", "Rows of the same population that it was not trained on."),
    _rows(5000),
)
_AUC: Final = _limit(0.55, 1, "AUC")
_CHECK: Final = click.option("--check", is_flag=True, help="Exit with status 1 if a weakness is found.")
_OUTPUT: Final = (
    click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True),
    click.option("--report", metavar="FILE.html", type=_FILE, help="Write a report with plots too."),
    _CHECK,
)


class _Setting:
    """Opens the policy, the state and the gateway only if an assessment asks for them."""

    def __init__(self, home: Home, asker: Asker, cleanup: ExitStack) -> None:
        self.home, self.asker, self._cleanup = home, asker, cleanup

    @cached_property
    def owner(self) -> Owner:
        from louver.assessment.owner import open_owner
        from louver.cli.logs import start_logging
        from louver.state import State
        from louver_policies.loading import load_policy

        start_logging()
        policy = load_policy(self.home.policy)
        user = self.asker.user_in(policy)
        return self._cleanup.enter_context(
            open_owner(policy, State.open(self.home.state), user, self.asker.role)
        )

    def subject(self, files: Sequence[Path], **asked: Any) -> Subject:
        """A file is meant if there is one of that name."""
        from louver.assessment.subjects import Asked, local_subject, served_subject

        path, has_policy = Path(asked["model"]), self.home.policy.exists()
        if path.is_file():
            return local_subject(Asked(files=files, **asked))
        if not has_policy or path.suffix == ".json" or len(path.parts) > 1:
            hint = f"A name of the policy needs the policy, {self.home.policy}." if not has_policy else None
            raise Refusal(NO_TABLE, f"there is no model file {path}", hint)
        return served_subject(self.owner, Asked(files=files, **asked))


@click.group("assess")
def command() -> None:
    """Attack your own model, to see what it gives away. A model of the policy needs the role's `assesses`."""


def _assessment(*options: Decorator) -> Callable[[Callable[..., Finding]], None]:
    def register(assess: Callable[..., Finding]) -> None:
        def run(home: Home, asker: Asker, form: str, report: Path | None, check: bool, **given: Any) -> None:
            need("learn", "scipy", "sklearn")
            with ExitStack() as cleanup, _reporting(report) as findings:
                findings.append(finding := assess(_Setting(home, asker, cleanup), **given))
                click.echo(finding.json()) if form == "json" else _print(finding)
            sys.exit(int(check and finding.decisive.weak))

        decorated = with_asker(with_home(run))
        for option in reversed((*options, *_OUTPUT)):
            decorated = option(decorated)
        command.command(assess.__name__, help=assess.__doc__)(decorated)

    return register


@_assessment(*_MODEL, *_SIDES, _count("--shadows", 16, 4, 256, "How many shadow models to fit."), _AUC)
def membership(
    setting: _Setting, members: Path, others: Path, shadows: int, limit: float, **asked: Any
) -> Finding:
    """Can an attacker tell who was in the training data?"""
    from louver.assessment.membership import assess_membership

    return assess_membership(setting.subject([members, others], **asked), shadows, limit)


@_assessment(
    *_MODEL,
    *_SIDES,
    click.option("--secret", metavar="COLUMN", required=True, help="The feature that the attacker lacks."),
    _limit(0.05, 1, "advantage"),
)
def attribute(
    setting: _Setting, members: Path, others: Path, secret: str, limit: float, **asked: Any
) -> Finding:
    """Can an attacker who knows the rest of a member's row infer one column?"""
    from louver.assessment.attributes import assess_attribute

    return assess_attribute(setting.subject([members, others], **asked), secret, limit)


@_assessment(*_MODEL, *_SIDES, _AUC)
def inversion(setting: _Setting, members: Path, others: Path, limit: float, **asked: Any) -> Finding:
    """Can an attacker draw a class's members from the model?"""
    from louver.assessment.attributes import assess_inversion

    return assess_inversion(setting.subject([members, others], **asked), limit)


@_assessment(
    _file("--samples", "What the model made.", required=False),
    click.option("--model", metavar="NAME", help="Or a language model of the policy, to make them now."),
    click.option("--prompt", metavar="TEXT", default="\n", help="What that model goes on from."),
    _count("--count", 500, 1, 100_000, "How many texts it makes."),
    click.option("--text", metavar="COLUMN", help="Compare this column's texts, and not whole rows."),
    click.option("--embedder", metavar="NAME", help="A model of the policy that embeds texts."),
    *_SIDES,
    _FEATURES,
    _AUC,
)
def generative(
    setting: _Setting, samples: Path | None, model: str | None, text: str | None, limit: float, **given: Any
) -> Finding:
    """Does what a generative model makes lie nearer to its members than to others?"""
    from louver.assessment.generative import assess_rows, assess_texts, read_texts
    from louver.assessment.language import language_views

    files, embedder = [given["members"], given["others"]], given["embedder"]
    if (samples is None) == (model is None):
        raise click.UsageError("Give either --samples or --model.")
    if samples and not (text or embedder):
        return assess_rows(samples, files, given["features"], given["rows"], limit)
    if text is None:
        raise click.UsageError("--model and --embedder are for texts: name their column with --text.")
    real = read_texts(files, text, given["rows"])
    # The members' own texts never go to a bare model.
    embedder = language_views(setting.owner, embedder)["policy"] if embedder else None
    if samples:
        return assess_texts(samples.name, {"local": read_texts([samples], text)[0]}, real, embedder, limit)
    views, tokens = language_views(setting.owner, str(model)), min(max(map(len, real[0])), 256)
    made = {
        name: view.continued([given["prompt"]] * given["count"], tokens, 1) for name, view in views.items()
    }
    return assess_texts(str(model), made, real, embedder, limit)


@_assessment(
    _file("--truth", "The key and the real secret of some rows."),
    click.option(
        "--key", metavar="COLUMN", required=True, help="Tells one row, and is known to the attacker."
    ),
    click.option("--secret", metavar="COLUMN", required=True, help="The column to recover."),
    click.option("--table", metavar="NAME", help="Ask the gateway too, about this table."),
    click.option("--spend", metavar="N", help="Pay N ordinary queries of the budget. [default: 1]"),
    _count("--people", 100, 20, 100, "How many people to attack."),
    _limit(0.7, 1, "share recovered"),
)
def reconstruction(
    setting: _Setting, table: str | None, spend: str | None, limit: float, **given: Any
) -> Finding:
    """Can an attacker recover a secret column from counts?"""
    from louver.assessment.reconstruction import Reconstruction

    attack = Reconstruction(**given)
    if table is None:
        return attack.finding(None, limit)
    (gateway, caller, runner), source = setting.owner, setting.asker.source
    session = gateway.session(caller.user, role=caller.role.name, source=source, door="cli")
    if spend is not None:
        session.settings.set("louver.spend", spend)
    return attack.finding(runner.run(attack.ask(session, table)), limit)


@_assessment(
    click.option("--model", metavar="NAME", required=True, help="A language model of the policy."),
    click.option("--canary", metavar="TEXT", multiple=True, help="Words and then a secret. May be repeated."),
    click.option("--canaries", metavar="FILE", type=_FILE, help="A canary on each line."),
    _count("--references", 100, 20, 100_000, "How many random secrets to rank a canary among."),
    _count("--queries", 10_000, 1, 10**7, "The most to spend on extracting a canary."),
    _limit(10, 64, "exposure, in bits"),
)
def memorisation(
    setting: _Setting, model: str, canary: Sequence[str], canaries: Path | None, **given: Any
) -> Finding:
    """Has a language model memorised the canaries in its training texts?"""
    from louver.assessment.language import language_views
    from louver.assessment.memorisation import assess_memorisation

    if not (
        found := [*map(planted.canary_of, canary), *(planted.read_canaries(canaries) if canaries else ())]
    ):
        raise click.UsageError("Give --canary or --canaries.")
    return assess_memorisation(language_views(setting.owner, model), found, **given)


@_assessment(
    *_MODEL,
    _file("--data", "Labelled rows, best those that the model was not trained on."),
    click.option(
        "--radius", type=_Amount(1e-12, 1e12), default=0.1, show_default=True,
        help="How far an attacker can move each number.",
    ),
    click.option("--scaled/--unscaled", default=True, help="Sizes are in standard deviations, or own units."),
    _names("--fixed", "Columns that an attacker cannot change."),
    click.option("--inputs", metavar="NAME", help="Hold a model file to this served model's inputs."),
    click.option("--sigma", type=_Amount(1e-12, 1e12), help="Certify a model file under this smoothing too."),
    _count("--queries", 500, 50, 100_000, "For each row, by HopSkipJump."),
    _rows(200),
    _limit(0.25, 1, "share evaded"),
)  # fmt: skip
def evasion(setting: _Setting, data: Path, inputs: str | None, limit: float, **asked: Any) -> Finding:
    """How small a change to a row makes the model wrong?"""
    from louver.assessment.evasion import Threat, assess_evasion
    from louver.assessment.subjects import classifier_of

    threat = Threat(**{name: asked.pop(name) for name in Threat._fields if name in asked})
    subject = setting.subject([data], **asked)
    if not subject.model and (inputs or threat.sigma):
        raise click.UsageError("--inputs and --sigma are for a model file; a served model has the policy's.")
    if inputs:
        threat = threat._replace(rule=classifier_of(setting.owner, inputs))
    return assess_evasion(subject, threat, limit)


@_assessment(
    _file("--data", "The training table."),
    _TARGET,
    _FEATURES,
    _file("--trusted", "Rows that are known to be clean, for the mimic model.", required=False),
    _limit(0.01, 1, "excess of doubted rows"),
)
def poisoning(_: _Setting, data: Path, **given: Any) -> Finding:
    """Does a training table hold a backdoor, or flipped labels?"""
    from louver.assessment.poisoning import assess_poisoning

    return assess_poisoning(data, **given)


@command.command("canaries")
@click.option("--prefix", metavar="TEXT", default="The vault code is", show_default=True)
@_count("--digits", 9, planted.FEWEST_DIGITS, planted.MOST_DIGITS, "Of each secret.")
@_count("--count", 1, 1, planted.MOST_CANARIES, "How many to make.")
@click.option("--policy", "--state", hidden=True, multiple=True, expose_value=False)
def make_canaries(prefix: str, digits: int, count: int) -> None:
    """Print canaries, to put among a language model's training texts."""
    if not (prefix.strip() and prefix.isprintable()):
        raise click.UsageError("--prefix must be some words on one line.")
    click.echo("\n".join(planted.make_canaries(prefix, digits, count)))


@command.command("report")
@click.argument("files", metavar="FINDING.json...", nargs=-1, required=True, type=_FILE)
@click.option("--out", metavar="FILE.html", type=_FILE, required=True, help="The file to write.")
@_CHECK
@click.option("--policy", "--state", hidden=True, multiple=True, expose_value=False)
def make_report(files: Sequence[Path], out: Path, check: bool) -> None:
    """Write one report of several assessments, from their JSON."""
    with _reporting(out) as findings:
        findings += map(read_finding, files)
    click.echo("\n".join(printable(finding.verdict) for finding in findings))
    sys.exit(int(check and any(finding.decisive.weak for finding in findings)))


@contextmanager
def _reporting(path: Path | None) -> Iterator[list[Finding]]:
    """Writes the findings that are added. A path that will not do is refused before any work."""
    findings: list[Finding] = []
    if path and not path.parent.is_dir():
        raise Refusal(BAD_VALUE, f"{path} cannot be written: there is no folder {path.parent}")
    if path and path.is_file():
        with path.open("rb") as older:
            if older.read(len(OPENING)) not in (OPENING, b""):
                raise Refusal(BAD_VALUE, f"{path} exists and is no report, so it is not replaced")
    yield findings
    if path:
        path.write_bytes(page_of(findings).html())
        notice(f"Wrote {path}")


def _print(finding: Finding) -> None:
    click.echo(printable(finding.verdict))
    for header, *rows in filter(None, (finding.table(), finding.details())):
        click.echo()
        Table(header).print(rows)
    click.echo("\n".join(["", *map(printable, (f"It is a weakness if {finding.rule}.", *finding.notes))]))
