"""The HTTP door: SQL, budgets and tokens for programs, and the routes that operators probe."""
