"""`louver explain`."""

import click

from louver.cli.opening import open_session, run
from louver.cli.options import DASHED_ARGUMENT, Asker, Home, Question, with_asker, with_home, with_question


@click.command("explain", context_settings=DASHED_ARGUMENT)
@with_question
@with_asker
@with_home
def command(home: Home, asker: Asker, question: Question) -> None:
    """Show the SQL that the store would get, the rules applied and the cost. It spends nothing."""

    async def explain() -> None:
        async with open_session(home, asker, question.spend) as session:
            click.echo("\n".join(await session.explain(question.sql, question.parameters)))

    run(explain())
