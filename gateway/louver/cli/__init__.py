"""The `louver` command. Results go to standard output, and all else to standard error.

The exit status is 0 when done, 1 when refused or failed, and 2 for wrong usage. A command's module
loads only when it is named, so that help is instant.
"""

import gc
import io
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

_COMMANDS = {
    "demo": "Take a short tour of a generated shop, then keep serving it.",
    "init": "Draft a policy from your stores, and make the state.",
    "scan": "Add a store's new tables and columns to the policy.",
    "state": "Make, back up and restore the state: keys, ledger, audit log.",
    "check": "Check the policy, and that it fits its stores.",
    "diff": "Show who gains or loses sight of what between two policies.",
    "schema": "Print the policy's JSON Schema, for editors.",
    "serve": "Serve SQL clients and HTTP.",
    "query": "Run a query as a user.",
    "explain": "Show a query's plan, rules and cost, without running it.",
    "budget": "Show what is left of each privacy budget.",
    "release": "Write a masked copy, an anonymised table or synthetic rows.",
    "train": "Train a private model, paid for from a budget.",
    "predict": "Label the rows of a CSV file with a trained model.",
    "assess": "Measure what a model gives away, and how robust it is.",
    "worker": "Compute on ciphertexts and serve models, holding no secret key.",
    "joint": "Make certificates, and run matches, sums and least squares between parties.",
    "guard": "List, explain, block and unblock throttled users.",
    "keys": "Rotate, split, combine or destroy keys.",
    "api-keys": "Create, list and revoke API keys.",
    "tokens": "Turn tokens back, or erase them from the vault.",
    "audit": "Verify or show the audit log.",
}
# These never use pandas, but pyarrow imports it wherever it is installed, which takes a fifth of a second.
_WITHOUT_PANDAS = {"init", "scan", "check", "query", "explain", "tokens", "keys"}


class _NoPandas:
    """An import hook that makes pandas look as if it were not installed."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command does without pandas", name=name)


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Runs as a program, so no other code shares the process."""
        if _WITHOUT_PANDAS.intersection(sys.argv[1:2]):
            sys.meta_path.insert(0, _NoPandas())
        return self.main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name in _COMMANDS:
            # Modules are never garbage, so looking for it among them only slows the start.
            gc.disable()
            command: click.Command = import_module(f"louver.cli.{name.replace('-', '_')}").command
            gc.freeze()
            gc.enable()
            return command
        if not ctx.resilient_parsing and (near := get_close_matches(name, _COMMANDS, n=1, cutoff=0.75)):
            ctx.fail(f"No such command '{name}'. Did you mean '{near[0]}'?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            from louver.cli.printing import report

            report(error)
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="louver", prog_name="louver")
def main() -> None:
    """Louver is a privacy gateway: masked, tokenized and private SQL under one policy."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
