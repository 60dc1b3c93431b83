"""A user's attributes as the values of a policy's `:name` parameters. They are values, never SQL."""

from collections.abc import Mapping

from louver.errors import FORBIDDEN, Refusal
from louver.sql.literals import list_text
from louver.sql.tree import Parameter

Attributes = Mapping[str, str | tuple[str, ...]]


def attribute_text(parameter: Parameter, attributes: Attributes) -> str:
    value = attributes.get(str(parameter.key))
    if value is None:
        raise Refusal(
            FORBIDDEN, f'permission denied: this role needs the attribute "{parameter.key}", which you lack'
        )
    values = [value] if isinstance(value, str) else list(value)
    if parameter.type.element:
        return list_text(values)
    if len(values) != 1:
        hint = f"To allow a list, the policy can say: = any(:{parameter.key})"
        raise Refusal(
            FORBIDDEN, f'permission denied: your attribute "{parameter.key}" must be one value', hint
        )
    return values[0]
