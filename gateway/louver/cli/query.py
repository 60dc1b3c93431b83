"""`louver query`."""

import sys
from contextlib import closing
from itertools import zip_longest

import click

from louver.cli.opening import open_session, run
from louver.cli.options import DASHED_ARGUMENT, Asker, Home, Question, with_asker, with_home, with_question
from louver.cli.printing import Table, notice
from louver.http.formats import encode
from louver.pipeline import Session
from louver.pipeline.results import Result, text_rows


@click.command("query", context_settings=DASHED_ARGUMENT)
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True,
    help="json is the body of POST /v1/sql.",
)  # fmt: skip
@with_question
@with_asker
@with_home
def command(home: Home, asker: Asker, question: Question, form: str) -> None:
    """Run SQL as a user, with no server. With - for SQL, read it from standard input."""

    async def query() -> None:
        async with open_session(home, asker, question.spend) as session:
            await print_answer(session, question, form)

    run(query())


async def print_answer(session: Session, question: Question, form: str = "table") -> None:
    if question.parameters:
        result = await session.run(await session.prepare(question.sql), question.parameters)
    else:
        result = await session.query(question.sql)
    with closing(result):
        if form == "table":
            await _print_table(result)
        else:
            async for chunk in encode(result, form):
                sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
        for text in result.notices:
            notice(f"notice: {text}")


async def _print_table(result: Result) -> None:
    table = Table(
        [field.name for field in result.fields], [field.type.category == "N" for field in result.fields]
    )
    margins = iter(result.privacy.margins if result.privacy else ())
    while batch := await result.fetch():
        rows = text_rows(batch)
        table.print([_cell(*pair) for pair in zip_longest(row, next(margins, ()))] for row in rows)
    table.print(())


def _cell(text: str | None, margin: float | None) -> str:
    if text is None:
        return "NULL"
    return text if margin is None else f"{text} ± {float(f'{margin:.3g}'):.15g}"
