"""Puts constants in place of the parameters whose values a plan may depend on.

    WHERE name LIKE $1
    WHERE name LIKE 'A%'

Later steps can then tell that more cannot fail, and a dialect can write more for its store.
"""

from louver.sql.steps.task import Known, Task
from louver.sql.tree import Parameter, Query
from louver.sql.walk import substitute


def fill_in_values(query: Query, task: Task) -> Query:
    return with_values(query, task.known) if task.known else query


def fill_in_attributes(query: Query, task: Task) -> Query:
    """The same once more, for the user's attributes that masks and filters brought in."""
    return fill_in_values(query, task) if task.view.attributes else query


def with_values(query: Query, known: Known) -> Query:
    return substitute(query, lambda node: known(node) if type(node) is Parameter else None)
