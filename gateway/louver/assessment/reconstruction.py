"""Reconstruction of a secret column from counts over random sets of people (Dinur and Nissim, 2003).

The exact counts come from the owner's own file. The same counts are then asked of the gateway as any query
is: under the role's masks, guard and budget, and recorded. No grant lifts any of that.
"""

from contextlib import closing
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
from scipy.optimize import lsq_linear

from louver.assessment.chance import SURE, seeded
from louver.assessment.findings import Cell, Finding, Measured
from louver.assessment.tables import FEWEST_ROWS, columns_of, named, read_table, text_of
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array
from louver.names import column_meant
from louver.pipeline import Session
from louver.pipeline.jobs import table_meant
from louver.sql.lexing import quoted
from louver.training.encoding import Category, Number

_COUNTS_A_PERSON: Final = 2
_MOST_VALUES: Final = 20
_STEPS: Final = 8


class Reconstruction:
    """Recovers whether each secret is the commonest value or, for a number with many, above the median.

    As many people are chosen for whom that holds as for whom it does not, so guessing gets half right.
    """

    def __init__(self, truth: Path, key: str, secret: str, people: int) -> None:
        column = named(secret, present := columns_of(truth), truth.name)
        if (key_column := named(key, present, truth.name)) is column:
            raise Refusal(BAD_VALUE, "the key and the secret must be two columns")
        table = read_table([truth], [key_column, column])
        keys, cells = (pd.Series(own) for own in table.rows.T)
        for own, kind in zip((keys, cells), table.columns, strict=True):
            if isinstance(kind, Category):
                own[(own < 0) | (own == kind.positions([""])[0])] = np.nan
        if keys.dropna().duplicated().any():
            raise Refusal(BAD_VALUE, f"{truth.name} has two rows with the same {key}; a key tells one row")
        known = keys.notna() & cells.notna()
        keys, cells = keys[known], cells[known]
        if cells.nunique() < 2:
            raise Refusal(BAD_VALUE, f"column {secret} has one value only, so there is nothing to recover")
        above = isinstance(column, Number) and cells.nunique() > _MOST_VALUES
        value = cells.quantile(0.5, interpolation="lower") if above else cells.mode()[0]
        holds, random = (cells > value if above else cells == value).to_numpy(), seeded("sets")
        sides = [random.permutation(np.flatnonzero(holds == side)) for side in (True, False)]
        if (half := min(people // 2, *map(len, sides))) < FEWEST_ROWS // 2:
            message = (
                f"column {secret} needs {FEWEST_ROWS // 2} rows with its commonest value, and as many without"
            )
            raise Refusal(BAD_VALUE, message)
        chosen = random.permutation(np.concatenate([side[:half] for side in sides]))
        self._names, self._subject = (key, secret), truth.name
        self._test = ">" if above else "=", text_of(table.columns[1], float(value))
        self._keys = np.array([_literal(text_of(table.columns[0], one)) for one in keys.to_numpy()[chosen]])
        self._holds = holds[chosen]
        self._sets = random.random((_COUNTS_A_PERSON * len(chosen), len(chosen))) < 0.5

    async def ask(self, session: Session, table: str) -> tuple[Array, list[str]]:
        """The counts, in one query, and a note of what it cost."""
        _, template = await table_meant(session, table)
        visible = template.tables[0]
        columns = {column.name: column.name for column in visible.columns}
        key, secret = (quoted(column_meant(name, columns, table)) for name in self._names)
        source = ".".join(map(quoted, visible.grant.rule.name.split(".", 1)))
        counts = [f"count(*) FILTER (WHERE {key} IN ({', '.join(self._keys[one])}))" for one in self._sets]
        comparison, value = self._test
        rows = f"{key} IN ({', '.join(self._keys)}) AND {secret} {comparison} {_literal(value)}"
        with closing(await session.query(f"SELECT {', '.join(counts)} FROM {source} WHERE {rows}")) as result:
            answers = []
            while batch := await result.fetch():
                answers += [float(column[0].as_py()) for column in batch.texts()]
            privacy = result.privacy
        self._subject = table
        if privacy is None and not any(answers):
            return np.array(answers), ["Every count was 0: the role sees these rows masked, or not at all."]
        if privacy is None:
            return np.array(answers), [f"Role {session.caller.role.name} gets exact answers of this table."]
        return np.array(answers), [f"It spent {privacy.spent:g}; queries left: {privacy.queries_left:,}."]

    def finding(self, asked: tuple[Array, list[str]] | None, limit: float) -> Finding:
        views = {"exact": self._measured(self._sets @ self._holds.astype(float), limit)}
        if asked:
            views["policy"] = self._measured(asked[0], limit)
        rule = f"over {limit:.0%} of the secrets are recovered, beyond chance; guessing gets 50%"
        notes = [
            f"The secret is whether {' '.join((self._names[1], *self._test))}.",
            *(asked[1] if asked else ()),
        ]
        return Finding("reconstruction", self._subject, rule, views, "recovery", notes)

    def _measured(self, answers: Array, limit: float) -> Measured:
        people = len(self._holds)
        counts = [len(answers) * step // _STEPS for step in range(1, _STEPS + 1)]
        curve = [(0.0, 0.5), *((float(count), self._recovered(answers[:count])) for count in counts)]
        accuracy = curve[-1][1]
        figures: dict[str, Cell] = {"accuracy": accuracy, "people": people, "answers": len(answers)}
        weak = accuracy > max(limit, 0.5 + SURE / 2 / people**0.5)
        return Measured(
            weak, figures, curves={"recovered": curve, "guessing": [(0, 0.5), (len(answers), 0.5)]}
        )

    def _recovered(self, answers: Array) -> float:
        """The share of people guessed right, by least squares in [0, 1] with the upper half taken to be 1."""
        solved = lsq_linear(self._sets[: len(answers)].astype(float), answers, (0, 1), "bvls").x
        guessed = np.argsort(np.argsort(solved, kind="stable")) >= len(solved) // 2
        return float((guessed == self._holds).mean())


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
