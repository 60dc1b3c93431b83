"""Planning: from a client's SQL and a role's view to queries for the store."""
