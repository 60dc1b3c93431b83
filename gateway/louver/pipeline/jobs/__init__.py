"""How jobs that run in this process, such as releases and training, read through the pipeline."""

from louver.names import meant
from louver.pipeline.session import Session
from louver.sql.lexing import quoted
from louver.sql.stored import key_of
from louver.sql.templates import Template, Templates


async def table_meant(session: Session, name: str) -> tuple[Templates, Template]:
    """Plans a query of the table that a user means by `name`. One that is hidden does not exist."""
    view, _ = await session.open_source.view(session.caller.role)
    key = meant(name, {table.grant.rule.name: key for key, table in view.tables.items()}) or key_of(name)
    templates, template, _ = await session.template(f"SELECT 1 FROM {'.'.join(map(quoted, key))}")
    return templates, template
