"""Planning: from a client's SQL and a role's `view` to queries for the store. Nothing here reads data.

`templates` takes a statement through `lexing`, `parsing` and `binding` to a typed `tree`, and `plan` takes
that through `steps` to SQL in one of the `dialects`.
"""
