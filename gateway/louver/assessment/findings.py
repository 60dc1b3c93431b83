"""What an assessment found, as JSON and as a section of a report. The report needs nothing but the JSON."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta, Struct

from louver.errors import BAD_VALUE, UNSUPPORTED, Refusal
from louver.files.texts import read_text
from louver.reports.page import Curves, Page, Section, percent

Cell = bool | int | float | str | None
Points = list[tuple[float, float]]

FORMAT: Final = 1

_VIEWS: Final = {"local": "the file", "bare": "bare", "exact": "exact answers", "policy": "behind the policy"}
_SHARES: Final = ("accuracy", "tpr", "evaded", "share", "advantage", "confidence")
_WORDS: Final = {"auc": "AUC", "tpr_at_1pct_fpr": "true positives at 1% false", "clever": "CLEVER"}
_ROWS_SHOWN: Final = 30


class Measured(Struct, frozen=True):
    """One view's figures. It is `weak` if the chief one is past its limit, and beyond chance."""

    weak: bool
    figures: dict[str, Cell]
    details: list[dict[str, Cell]] = []
    curves: dict[str, Points] = {}
    suspects: dict[str, list[int]] | msgspec.UnsetType = msgspec.UNSET


class Finding(Struct, frozen=True):
    """The last of `views` is what a caller of the model gets, and decides the verdict."""

    assessment: str
    subject: str
    rule: str
    views: Annotated[dict[str, Measured], Meta(min_length=1)]
    plot: Literal["roc", "robustness", "search", "recovery"] = "roc"
    notes: Sequence[str] = ()
    format: int = FORMAT

    @property
    def decisive(self) -> Measured:
        return list(self.views.values())[-1]

    def json(self) -> bytes:
        head = {"assessment": self.assessment, "subject": self.subject, "weak": self.decisive.weak}
        return msgspec.json.encode(head | self.decisive.figures | msgspec.to_builtins(self))

    @property
    def verdict(self) -> str:
        found = "WEAKNESS FOUND" if self.decisive.weak else "none found"
        return f"{self.assessment}, {self.subject}: {found}"

    def table(self) -> list[list[str]]:
        """A column for each view, under a header."""
        views = self.views.values()
        return [
            ["", *(_VIEWS.get(name, name) for name in self.views)],
            ["weakness", *(_shown("weak", view.weak) for view in views)],
            *(
                [_words(name), *(_shown(name, view.figures.get(name)) for view in views)]
                for name in self.decisive.figures
            ),
        ]

    def details(self) -> list[list[str]]:
        rows = [
            {"view": _VIEWS.get(name, name), **row} if len(self.views) > 1 else row
            for name, view in self.views.items()
            for row in view.details[:_ROWS_SHOWN]
        ]
        names = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[_shown(name, row.get(name)) for name in names] for row in rows]
        return [list(map(_words, names)), *cells] if rows else []


def read_finding(path: Path) -> Finding:
    try:
        finding = msgspec.json.decode(read_text(path, "finding"), type=Finding)
    except (ValueError, RecursionError, msgspec.DecodeError):
        message = f"{path.name} is not what `louver assess ... --format json` prints"
        raise Refusal(BAD_VALUE, message) from None
    if finding.format != FORMAT:
        message = f"{path.name} has format {finding.format}, and this version of Louver reads {FORMAT}"
        raise Refusal(UNSUPPORTED, message)
    return finding


def page_of(findings: Sequence[Finding]) -> Page:
    sections = []
    for finding in findings:
        curves = [
            _curves(finding.plot, _VIEWS.get(name, name), view.curves)
            for name, view in finding.views.items()
            if view.curves
        ]
        notes = [f"It is a weakness if {finding.rule}.", *finding.notes]
        sections.append(Section(finding.verdict, notes=notes, table=finding.table(), curves=curves))
        if details := finding.details():
            sections.append(Section(f"{finding.assessment}: in detail", table=details))
    weak = sum(finding.decisive.weak for finding in findings)
    caution = "An attack that fails proves no safety: a better one may exist."
    return Page("Assessment", f"Weaknesses found: {weak} of {len(findings)}. {caution}", sections)


def _curves(plot: str, title: str, curves: Mapping[str, Points]) -> Curves:
    if plot == "roc":
        # What matters is at few false positives, so both axes are logarithmic.
        ticks = {"0.1%": 0, "1%": 1 / 3, "10%": 2 / 3, "100%": 1}
        series = {"chance": [(0.0, 0.0), (1.0, 1.0)]} | {
            _words(name): [(_logarithmic(x), _logarithmic(y)) for x, y in points]
            for name, points in curves.items()
        }
        return Curves(f"ROC: {title}", "false positives", "true positives", ticks, ticks, series)
    x_title, y_title = {
        "robustness": ("size of the change", "robust accuracy"),
        "search": ("digits of the secret", "probability"),
        "recovery": ("answers used", "secrets recovered"),
    }[plot]
    most = max((x for points in curves.values() for x, _ in points), default=0) or 1
    series = {_words(name): [(x / most, y) for x, y in points] for name, points in curves.items()}
    x_ticks = {f"{most * part / 4:.3g}": part / 4 for part in range(5)}
    y_ticks = {percent(part / 4): part / 4 for part in range(5)}
    return Curves(f"{y_title.capitalize()}: {title}", x_title, y_title, x_ticks, y_ticks, series)


def _logarithmic(share: float) -> float:
    return 1 + math.log10(max(share, 0.001)) / 3


def _words(name: str) -> str:
    return _WORDS.get(name, name.replace("_", " "))


def _shown(name: str, cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return "-" if cell is None else cell
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}"
    return percent(cell) if any(word in name.split("_") for word in _SHARES) else f"{cell:.4g}"
