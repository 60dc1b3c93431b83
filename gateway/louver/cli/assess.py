"""`louver assess`."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Final

import click

from louver.assessment import canaries as planted
from louver.assessment.findings import Finding, read_finding
from louver.cli.assessing import Setting, print_finding, reporting
from louver.cli.job_options import FILE, FORMAT, SPEND, UNUSED_HOME, Option, listed, with_options
from louver.cli.options import Asker, Home, with_asker, with_home
from louver.cli.printing import printable
from louver.extras import need


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not math.isfinite(amount := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return float(amount)


def _file(name: str, help: str, required: bool = True) -> Option:
    return click.option(name, metavar="FILE.csv", type=FILE, required=required, help=help)


def _count(name: str, default: int, least: int, most: int, help: str) -> Option:
    kind = click.IntRange(least, most)
    return click.option(name, metavar="N", type=kind, default=default, show_default=True, help=help)


def _limit(default: float, most: float, what: str) -> Option:
    help = f"It is a weakness past this {what}."
    return click.option("--limit", type=_Amount(0, most), default=default, show_default=True, help=help)


def _rows(default: int) -> Option:
    return _count("--rows", default, 20, 100_000, "The most rows to use of each file.")


_TARGET: Final = click.option(
    "--target", metavar="COLUMN", required=True, help="The column that is predicted."
)
_FEATURES: Final = listed("--features", "The columns to use, in order. [default: all others]")
_MODEL: Final = (
    click.option(
        "--model", metavar="NAME|FILE", required=True, help="A model of the policy, or a model file."
    ),
    _TARGET,
    listed("--features", "A served model's columns, in order. [default: as declared, or all others]"),
    listed("--classes", "A served model's classes, in order. [default: as they fit the rows]"),
)
_SIDES: Final = (
    _file("--members", "Rows that the model was trained on."),
    _file("--others", "Rows of the same population that it was not trained on."),
    _rows(5000),
)
_AUC: Final = _limit(0.55, 1, "AUC")
_CHECK: Final = click.option("--check", is_flag=True, help="Exit with status 1 if a weakness is found.")
_OUTPUT: Final = (
    FORMAT,
    click.option("--report", metavar="FILE.html", type=FILE, help="Write a report with plots too."),
    _CHECK,
)


@click.group("assess")
def command() -> None:
    """Attack your own model, to see what it gives away. A model of the policy needs the role's `assesses`."""


def _assessment(*options: Option) -> Callable[[Callable[..., Finding]], None]:
    def register(assess: Callable[..., Finding]) -> None:
        def run(home: Home, asker: Asker, form: str, report: Path | None, check: bool, **given: Any) -> None:
            need("learn", "scipy", "sklearn")
            with ExitStack() as cleanup, reporting(report) as findings:
                findings.append(finding := assess(Setting(home, asker, cleanup), **given))
                click.echo(finding.json()) if form == "json" else print_finding(finding)
            sys.exit(int(check and finding.decisive.weak))

        decorated = with_options(*options, *_OUTPUT, with_asker, with_home)(run)
        command.command(assess.__name__, help=assess.__doc__)(decorated)

    return register


@_assessment(*_MODEL, *_SIDES, _count("--shadows", 16, 4, 256, "How many shadow models to fit."), _AUC)
def membership(
    setting: Setting, members: Path, others: Path, shadows: int, limit: float, **asked: Any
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
    setting: Setting, members: Path, others: Path, secret: str, limit: float, **asked: Any
) -> Finding:
    """Can an attacker who knows the rest of a member's row infer one column?"""
    from louver.assessment.attributes import assess_attribute

    return assess_attribute(setting.subject([members, others], **asked), secret, limit)


@_assessment(*_MODEL, *_SIDES, _AUC)
def inversion(setting: Setting, members: Path, others: Path, limit: float, **asked: Any) -> Finding:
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
    setting: Setting, samples: Path | None, model: str | None, text: str | None, limit: float, **given: Any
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
    SPEND,
    _count("--people", 100, 20, 100, "How many people to attack."),
    _limit(0.7, 1, "share recovered"),
)
def reconstruction(
    setting: Setting, table: str | None, spend: str | None, limit: float, **given: Any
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
    click.option("--canaries", metavar="FILE", type=FILE, help="A canary on each line."),
    _count("--references", 100, 20, 100_000, "How many random secrets to rank a canary among."),
    _count("--queries", 10_000, 1, 10**7, "The most to spend on extracting a canary."),
    _limit(10, 64, "exposure, in bits"),
)
def memorisation(
    setting: Setting, model: str, canary: Sequence[str], canaries: Path | None, **given: Any
) -> Finding:
    """Has a language model memorised the canaries in its training texts?"""
    from louver.assessment.language import language_views
    from louver.assessment.memorisation import assess_memorisation

    found = [*map(planted.canary_of, canary), *(planted.read_canaries(canaries) if canaries else ())]
    if not found:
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
    listed("--fixed", "Columns that an attacker cannot change."),
    click.option("--inputs", metavar="NAME", help="Hold a model file to this served model's inputs."),
    click.option("--sigma", type=_Amount(1e-12, 1e12), help="Certify a model file under this smoothing too."),
    _count("--queries", 500, 50, 100_000, "For each row, by HopSkipJump."),
    _rows(200),
    _limit(0.25, 1, "share evaded"),
)  # fmt: skip
def evasion(setting: Setting, data: Path, inputs: str | None, limit: float, **asked: Any) -> Finding:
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
def poisoning(_: Setting, data: Path, **given: Any) -> Finding:
    """Does a training table hold a backdoor, or flipped labels?"""
    from louver.assessment.poisoning import assess_poisoning

    return assess_poisoning(data, **given)


@command.command("canaries")
@click.option("--prefix", metavar="TEXT", default="The vault code is", show_default=True)
@_count("--digits", 9, planted.FEWEST_DIGITS, planted.MOST_DIGITS, "Of each secret.")
@_count("--count", 1, 1, planted.MOST_CANARIES, "How many to make.")
@UNUSED_HOME
def make_canaries(prefix: str, digits: int, count: int) -> None:
    """Print canaries, to put among a language model's training texts."""
    if not (prefix.strip() and prefix.isprintable()):
        raise click.UsageError("--prefix must be some words on one line.")
    click.echo("\n".join(planted.make_canaries(prefix, digits, count)))


@command.command("report")
@click.argument("files", metavar="FINDING.json...", nargs=-1, required=True, type=FILE)
@click.option("--out", metavar="FILE.html", type=FILE, required=True, help="The file to write.")
@_CHECK
@UNUSED_HOME
def make_report(files: Sequence[Path], out: Path, check: bool) -> None:
    """Write one report of several assessments, from their JSON."""
    with reporting(out) as findings:
        findings += map(read_finding, files)
    click.echo("\n".join(printable(finding.verdict) for finding in findings))
    sys.exit(int(check and any(finding.decisive.weak for finding in findings)))
