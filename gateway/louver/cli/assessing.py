"""What all of `louver assess` share: opening the model, and printing and reporting what was found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from louver.assessment.findings import Finding, page_of
from louver.cli.options import Asker, Home
from louver.cli.printing import Table, notice, printable
from louver.errors import NO_TABLE, Refusal
from louver.files import saving
from louver.logs import log_for_libraries
from louver.reports.page import is_page

if TYPE_CHECKING:
    from louver.assessment.owner import Owner
    from louver.assessment.subjects import Subject


class Setting:
    """Opens the policy, the state and the gateway only if an assessment asks for them."""

    def __init__(self, home: Home, asker: Asker, cleanup: ExitStack) -> None:
        self.home, self.asker, self._cleanup = home, asker, cleanup

    @cached_property
    def owner(self) -> Owner:
        from louver.assessment.owner import open_owner
        from louver.state import State
        from louver_policies.loading import load_policy

        log_for_libraries()
        policy = load_policy(self.home.policy)
        user = self.asker.user_in(policy)
        return self._cleanup.enter_context(
            open_owner(policy, State.open(self.home.state), user, self.asker.role)
        )

    def subject(self, files: Sequence[Path], **asked: Any) -> Subject:
        """The model file of that name if there is one, or else the policy's model."""
        from louver.assessment.subjects import Asked, local_subject, served_subject

        path, has_policy = Path(asked["model"]), self.home.policy.exists()
        if path.is_file():
            return local_subject(Asked(files=files, **asked))
        if not has_policy or path.suffix == ".json" or len(path.parts) > 1:
            hint = f"A name of the policy needs the policy, {self.home.policy}." if not has_policy else None
            raise Refusal(NO_TABLE, f"there is no model file {path}", hint)
        return served_subject(self.owner, Asked(files=files, **asked))


@contextmanager
def reporting(path: Path | None) -> Iterator[list[Finding]]:
    """Writes the findings that are added to the list. A path that will not do is refused before any work."""
    findings: list[Finding] = []
    if path:
        saving.require_replaceable(path, "report", is_page)
    yield findings
    if path:
        with saving.writing(path):
            saving.replace(path, page_of(findings).html())
        notice(f"Wrote {path}")


def print_finding(finding: Finding) -> None:
    click.echo(printable(finding.verdict))
    for header, *rows in filter(None, (finding.table(), finding.details())):
        click.echo()
        Table(header).print(rows)
    click.echo("\n".join(["", *map(printable, (f"It is a weakness if {finding.rule}.", *finding.notes))]))
