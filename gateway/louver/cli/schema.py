"""`louver schema`."""

import json

import click

from louver_policies.schema import policy_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a policy file, with which editors complete and check it."""
    click.echo(json.dumps(policy_schema(), indent=2))
