"""Values exactly as PostgreSQL writes them, in text and in binary: one by one, and by the column."""

from louver_connectors.values.forms import Unrepresentable, binary_form, parameter_text

__all__ = ["Unrepresentable", "binary_form", "parameter_text"]
