"""`louver release`."""

import math
import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, Final

import click
import msgspec

from louver.cli.job_options import FORMAT, SPEND, Option, listed
from louver.cli.opening import open_session, run
from louver.cli.options import Asker, Command, Home, with_asker, with_home
from louver.cli.printing import notice, printable
from louver.cli.progress import interruptible, showing_progress
from louver.pipeline import Session
from louver.release import Progress
from louver.release.anonymizing import Anonymization, Method, anonymize
from louver.release.copying import Copy, copy
from louver.release.criteria import Amount, Criteria
from louver.release.delivery import Delivery, Destination, delivering
from louver.release.risk import Inquiry, Risk, risk_of_file, risk_of_table
from louver.release.synthesizing import Synthesis, synthesize
from louver.release.writing import Format
from louver.reports.page import Page
from louver.state.places import folder_of

_FILES: Final = (".csv", ".tsv", ".txt", ".parquet", ".age")
_COUNT: Final = click.IntRange(1, 10**12)
_PATH: Final = click.Path(path_type=Path)


def _amount(text: str) -> Amount:
    number = text.strip().removesuffix("%")
    try:
        size = float(number)
    except ValueError:
        size = math.nan
    if not 0 <= size < 1e30:
        raise click.BadParameter(f'"{text}" is not a number such as 0.5, or a percentage such as 10%')
    return Amount(size / 100, relative=True) if number != text.strip() else Amount(size)


def _share(text: str) -> float:
    if (size := _amount(str(text)).size) > 1:
        raise click.BadParameter(f'"{text}" is more than all; write a share as 10% or 0.1')
    return size


def _pairs(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip() and value.strip()):
        raise click.BadParameter(f'"{text}" must name a column, then =, then its setting')
    return name.strip(), value.strip()


def _perturbation(name: str, help: str) -> Option:
    return click.option(name, metavar="COLUMN=N", multiple=True, type=_pairs, help=help)


_hierarchies = click.option(
    "--hierarchy", "hierarchies", metavar="COLUMN=FILE", multiple=True, type=_pairs,
    help="A CSV file with a row for each value, coarser to the right. Repeat for each column.",
)  # fmt: skip
_earlier = click.option(
    "--earlier", metavar="FILE", multiple=True, type=_PATH,
    help="An anonymised release of this table, to measure what they reveal together. May be repeated.",
)  # fmt: skip


def _with_destination(out: str, help: str) -> Option:
    """Gives the command `destination`."""

    def decorate(command: Command) -> Command:
        @click.option("--out", required=True, metavar=out, help=help)
        @click.option(
            "--report", metavar="FILE", type=_PATH, help="The HTML report. [default: beside the release]"
        )
        @click.option("--overwrite", is_flag=True, help="Replace an earlier release.")
        @click.option(
            "--encrypt-to", metavar="PUBLIC_KEY", multiple=True,
            help="Encrypt every file with age, to this age or SSH key or file of keys. May be repeated.",
        )  # fmt: skip
        @wraps(command)
        def delivered(
            out: str, report: Path | None, overwrite: bool, encrypt_to: Sequence[str], **others: Any
        ) -> None:
            if not out.strip():
                raise click.UsageError("--out is empty.")
            command(destination=Destination(out, report, overwrite, encrypt_to), **others)

        return delivered

    return decorate


@click.group("release")
def command() -> None:
    """Data that has to leave. Each release is read under a role, recorded, and has a report beside it."""


@command.command("copy")
@click.option(
    "--format", type=click.Choice(["parquet", "csv"]), help="Of a folder's files. [default: parquet]"
)
@click.option(
    "--sample", metavar="SHARE", type=_share, help="Take this share of the people, such as 10%, whole."
)
@click.option("--person", metavar="KIND", help="The kind of people to sample. [default: that of most tables]")
@_with_destination("DIR|URL", "A folder, a .duckdb or .sqlite file, or a postgresql:// or mysql:// URL.")
@with_asker
@with_home
def copy_(
    home: Home,
    asker: Asker,
    destination: Destination,
    format: Format | None,
    sample: float | None,
    person: str | None,
) -> None:
    """Copy all that a role sees of a source, masked and filtered."""
    if sample == 0:
        raise click.UsageError("--sample must be more than 0%.")
    _release(home, asker, destination, copy, Copy(format, sample, person))


@command.command("anonymize")
@click.argument("table")
@listed("--quasi", "What others may know of a person; these are generalised.")
@click.option(
    "--k", type=_COUNT, default=10, show_default=True, help="Each class has at least this many people."
)
@listed("--sensitive", "The secrets, which the next options protect.")
@click.option(
    "--l", "diversity", type=_COUNT, help="Each class has this many distinct values of each secret."
)
@click.option("--entropy", is_flag=True, help="Make --l entropy l-diversity.")
@click.option("--p", type=_COUNT, help="p-sensitivity: as --l, and never by entropy.")
@click.option(
    "--t",
    metavar="SHARE",
    type=_share,
    help="Each class is this close to the table, by earth mover's distance.",
)
@click.option(
    "--epsilon", metavar="N", type=_amount, help="With --m: how near, as 500 or 10%, counts as one value."
)
@click.option("--m", type=_COUNT, help="At most 1/m of a class lies within --epsilon of any of its values.")
@click.option(
    "--method", type=click.Choice(["mondrian", "full-domain"]), default="mondrian", show_default=True
)
@_hierarchies
@click.option(
    "--suppress",
    metavar="SHARE",
    type=_share,
    default="5%",
    show_default=True,
    help="Leave out at most this share of rows.",
)
@listed("--keep", "Write these unchanged, although they could identify people.")
@listed("--drop", "Leave these out.")
@_perturbation("--swap", "Swap values between rows within N ranks, such as 5%.")
@_perturbation("--add-noise", "Add noise of this deviation; 10% is of the column's own.")
@_perturbation("--multiply-noise", "Multiply by noise of this deviation around 1, such as 10%.")
@click.option("--person", metavar="KIND", help="The kind of people that k counts. [default: each kind]")
@_earlier
@_with_destination("FILE", "A .csv or .parquet file.")
@with_asker
@with_home
def anonymize_(
    home: Home, asker: Asker, destination: Destination, k: int, diversity: int | None, entropy: bool,
    p: int | None, t: float | None, epsilon: Amount | None, m: int | None, method: Method, **given: Any,
) -> None:  # fmt: skip
    """Generalise a table until each person hides among k, and drop its identifiers."""
    criteria = Criteria(k, diversity, entropy, p, t, epsilon, m)
    perturb = [
        (how, name, _amount(size))
        for how in ("swap", "add-noise", "multiply-noise")
        for name, size in given.pop(how.replace("-", "_"))
    ]
    mistakes = {
        "Missing option '--quasi'.": not (given["quasi"] or perturb),
        "--l, --p, --t and --m need --sensitive.": criteria != Criteria(k) and not given["sensitive"],
        "--entropy needs --l.": entropy and not diversity,
        "--epsilon and --m go together.": (epsilon is None) != (m is None),
        "A perturbation must be more than 0.": any(not amount.size for *_, amount in perturb),
    }
    if mistake := next((text for text, made in mistakes.items() if made), None):
        raise click.UsageError(mistake)
    asked = Anonymization(criteria=criteria, method=method, perturb=perturb, **_with_paths(given))  # type: ignore[arg-type]
    _release(home, asker, destination, anonymize, asked)


@command.command("synthesize")
@click.argument("table")
@SPEND
@click.option("--rows", type=click.IntRange(0, 10**10), help="How many to write. [default: a noisy count]")
@listed("--columns", "[default: all but keys]")
@_with_destination("FILE", "A .csv or .parquet file.")
@with_asker
@with_home
def synthesize_(
    home: Home,
    asker: Asker,
    destination: Destination,
    table: str,
    spend: str | None,
    rows: int | None,
    columns: list[str],
) -> None:
    """Draw differentially private rows, paid for from the role's budget."""
    _release(home, asker, destination, synthesize, Synthesis(table, columns, rows), spend)


@command.command("risk")
@click.argument("table", metavar="TABLE|FILE")
@listed("--quasi", "What others may know of a person.", required=True)
@listed("--sensitive", "Secrets, to see how many people's are disclosed.")
@click.option("--k", type=_COUNT, default=10, show_default=True, help="A crowd of fewer people is too small.")
@click.option(
    "--person", metavar="NAME", help="In a file, the column that tells people apart; in a table, their kind."
)
@_earlier
@_hierarchies
@click.option("--spend", metavar="N", help="For a statistics role: pay N ordinary queries, for less noise.")
@FORMAT
@click.option("--report", metavar="FILE", type=_PATH, help="Also write an HTML report.")
@click.option("--overwrite", is_flag=True, help="Replace the report if it exists.")
@with_asker
@with_home
def risk_(
    home: Home,
    asker: Asker,
    table: str,
    spend: str | None,
    form: str,
    report: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Count the people who could be singled out, in a table or in a CSV or Parquet file."""
    asked = Inquiry(**_with_paths(given))

    async def measured(progress: Progress) -> Risk:
        async with open_session(home, asker, spend) as session:
            return await risk_of_table(session, table, asked, progress)

    with (
        interruptible(),
        showing_progress() as progress,
        delivering(Destination("", report, overwrite)) as delivery,
    ):
        if report:
            delivery.claim_report(report)
        is_file = table.lower().endswith(_FILES) or re.search(r"[/\\]", table)
        risk = risk_of_file(Path(table).expanduser(), asked) if is_file else run(measured(progress))
        if report:
            delivery.seal(risk.page)
            delivery.publish()
    if form == "json":
        sys.stdout.buffer.write(msgspec.json.encode(risk.figures) + b"\n")
    else:
        _print(risk.page)


def _with_paths(given: dict[str, Any]) -> dict[str, Any]:
    return given | {"hierarchies": [(name, Path(file).expanduser()) for name, file in given["hierarchies"]]}


def _release(
    home: Home,
    asker: Asker,
    destination: Destination,
    make: Callable[[Session, Any, Delivery, Progress], Awaitable[Page]],
    asked: object,
    spend: str | None = None,
) -> None:
    async def released(progress: Progress) -> tuple[Page, Path | None]:
        async with open_session(home, asker, spend) as session:
            urls = [source.url for source in session.gateway.policy.sources.values()]
            protected = [home.policy, folder_of(home.state), *(Path(url) for url in urls if "://" not in url)]
            with delivering(destination, protected) as delivery:
                return await make(session, asked, delivery, progress), delivery.report

    with interruptible(), showing_progress() as progress:
        page, report = run(released(progress))
    _print(page)
    notice(f"The release is written. Its report is {report}")


def _print(page: Page) -> None:
    for line in page.summary():
        click.echo(printable(line))
