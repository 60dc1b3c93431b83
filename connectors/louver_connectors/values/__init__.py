"""Values exactly as PostgreSQL writes them, in text and in binary: singly in `forms`, by the column in `columns`."""

from louver_connectors.values.forms import Unrepresentable, binary_form, parameter_text

__all__ = ["Unrepresentable", "binary_form", "parameter_text"]
