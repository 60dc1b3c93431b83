"""What the steps that rewrite a whole query are told besides the query."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from louver.sql.tree import Constant, Parameter
from louver.sql.view import View

# `rows` is masked SQL. `apart` is the same with each table fetched by itself, so that nothing that
# can fail runs in the store. `totals` is for a caller whose query cannot fail and shows no row's
# order, and must run whole in the store.
Purpose = Literal["rows", "apart", "totals"]
# Gives the value of each parameter that a plan may depend on, and None for the others.
Known = Callable[[Parameter], Constant | None]


class Task(NamedTuple):
    view: View
    purpose: Purpose
    known: Known | None
