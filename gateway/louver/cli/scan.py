"""`louver scan`."""

import codecs
import difflib
from contextlib import nullcontext

import click

from louver.cli.opening import run
from louver.cli.options import Home, with_home
from louver.cli.printing import counted, notice, printable
from louver.drafting.findings import Findings, default_of, find
from louver.drafting.rescan import known_of, with_findings
from louver.drafting.seen import read_seen, seen_path, seen_text
from louver.errors import BAD_VALUE, Fault, Refusal
from louver.files import saving
from louver.state import State
from louver.state.places import Place, Shared, connect
from louver_policies.loading import load_policy
from louver_policies.masks import HIDDEN
from louver_policies.model import PUBLIC
from louver_policies.reading import Reading, read_text


@click.command("scan")
@click.option("--source", "sources", metavar="NAME", multiple=True, help="Only this one. [default: all]")
@click.option("--all", "again", is_flag=True, help="Also draft what was removed from the policy before.")
@click.option("--dry-run", is_flag=True, help="Print the lines that would be added, and write nothing.")
@with_home
def command(home: Home, sources: tuple[str, ...], again: bool, dry_run: bool) -> None:
    """Add the stores' new tables and columns to the policy. Your edits and comments stay as they are."""
    run(_scan(home, sources, again, dry_run))


async def _scan(home: Home, sources: tuple[str, ...], again: bool, dry_run: bool) -> None:
    policy, seen = load_policy(home.policy, read := Reading()), read_seen(home.policy)
    if unknown := set(sources) - policy.sources.keys():
        hint = f"Its sources: {', '.join(policy.sources)}."
        raise Refusal(BAD_VALUE, f'the policy has no source "{min(unknown)}"', hint)
    found: dict[str, Findings] = {}
    # A policy may be scanned where there is no state, but state at a URL must not be passed over when down.
    recorded = isinstance(home.state, Shared) or has_state(home.state)
    with State.open(home.state) if recorded else nullcontext() as state:
        for name, source in policy.sources.items():
            if name in sources or not sources:
                known = known_of(policy, source, {} if again else seen.get(name, {}))
                found[name] = await find(name, source.url, known)
                if state:
                    record_sampling(state, name, found[name])
    texts = with_findings(home.policy, policy, read, found)
    for name, findings in found.items():
        tell(name, findings)
    if edited := [file for file in texts if read_text(file) != read.text(file)]:
        raise Refusal(BAD_VALUE, f"{edited[0]} changed during the scan, so nothing was written; scan again")
    # The main file has the new tags, and a gateway that reloads in between must know those first.
    for file in sorted(texts, key=lambda file: file != home.policy):
        before, after = read.text(file).splitlines(), texts[file].splitlines()
        for line in difflib.unified_diff(before, after, str(file), str(file), n=0, lineterm=""):
            click.echo(printable(line))
        if not dry_run:
            mark = codecs.BOM_UTF8 * file.read_bytes().startswith(codecs.BOM_UTF8)
            saving.replace(file, mark + texts[file].encode())
    if not dry_run:
        now_seen = seen_text(seen | {name: one.seen for name, one in found.items()})
        saving.replace(seen_path(home.policy), now_seen.encode())


def has_state(place: Place) -> bool:
    try:
        connect(place).close()
    except Fault:
        return False
    return True


def record_sampling(state: State, source: str, findings: Findings) -> None:
    if findings.sampled:
        state.audit.write({"kind": "scan", "source": source, "tables": findings.sampled})


def tell(source: str, findings: Findings) -> None:
    for note in findings.notes:
        notice(f"note: {source}: {note}")
    if not (total := findings.tags.total()):
        notice(f"{source}: nothing new")
        return
    hidden = sum(count for tag, count in findings.tags.items() if tag != PUBLIC and default_of(tag) == HIDDEN)
    public = findings.tags[PUBLIC]
    notice(
        f"{source}: {counted(len(findings.tables), 'new table')} and {counted(total, 'new column')}: "
        f"{public:,} public, {total - public - hidden:,} masked, {hidden:,} hidden"
    )
