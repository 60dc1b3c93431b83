"""The tables of the state. A released format never changes: a change is a new `FORMAT`."""

from typing import Final

FORMAT: Final = 1

# Times are whole seconds since 1970 in UTC. Costs are fractions in text, as no SQL number is exact enough.
TABLES: Final = (
    """CREATE TABLE state (
        format INTEGER NOT NULL, created BIGINT NOT NULL, salt BYTEA NOT NULL
    )""",
    """CREATE TABLE data_keys (
        purpose TEXT NOT NULL, version INTEGER NOT NULL, wrapped BYTEA NOT NULL, created BIGINT NOT NULL,
        PRIMARY KEY (purpose, version)
    )""",
    """CREATE TABLE api_keys (
        id TEXT PRIMARY KEY, user_name TEXT NOT NULL, digest BYTEA NOT NULL UNIQUE,
        stored_key BYTEA NOT NULL, server_key BYTEA NOT NULL, created BIGINT NOT NULL, revoked BIGINT
    )""",
    "CREATE INDEX api_keys_by_user ON api_keys (user_name)",
    """CREATE TABLE vault (
        tag TEXT NOT NULL, token TEXT NOT NULL, digest BYTEA UNIQUE, sealed BYTEA,
        PRIMARY KEY (tag, token)
    )""",
    """CREATE TABLE charges (
        number BIGINT PRIMARY KEY, charged BIGINT NOT NULL,
        user_name TEXT NOT NULL, budget TEXT NOT NULL, source TEXT NOT NULL, protects TEXT NOT NULL,
        other_budgets TEXT NOT NULL, rho TEXT NOT NULL, delta TEXT NOT NULL, epsilon TEXT NOT NULL
    )""",
    """CREATE TABLE replays (
        id TEXT PRIMARY KEY, question BYTEA NOT NULL, spend TEXT NOT NULL, expires BIGINT NOT NULL,
        sealed BYTEA
    )""",
    "CREATE INDEX replays_by_question ON replays (question)",
    "CREATE INDEX replays_by_expiry ON replays (expires)",
    """CREATE TABLE audit_chains (
        number BIGINT PRIMARY KEY, name TEXT NOT NULL UNIQUE, records BIGINT NOT NULL, mac TEXT NOT NULL,
        closed INTEGER NOT NULL, seal TEXT NOT NULL
    )""",
)
