"""A library that the base install lacks is named, with the command that adds it."""

from importlib.util import find_spec

from louver.errors import UNSUPPORTED, Refusal


def need(extra: str, *modules: str) -> None:
    """Raises unless each of `modules`, which `extra` installs, can be imported. It imports none."""
    for module in modules:
        if find_spec(module) is None:
            advice = f'In Louver\'s folder, run: pip install ".[{extra}]"'
            raise Refusal(UNSUPPORTED, f"this needs {module}, which comes with the extra {extra}", advice)
