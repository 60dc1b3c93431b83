"""The tables of the state, as the steps from each format to the next. A released step never changes.

New state takes the same steps as old state does, so the two cannot differ.
"""

from typing import Final

from louver.state.database import Database

# Times are whole seconds since 1970 in UTC. Costs are fractions in text, as no SQL number is exact enough.
_FORMAT_1: Final = (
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

# The guard's moments are seconds since 1970 too, with their fractions.
_FORMAT_2: Final = (
    """CREATE TABLE allowances (
        name TEXT PRIMARY KEY, subject TEXT NOT NULL, used DOUBLE PRECISION NOT NULL,
        since DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION NOT NULL
    )""",
    """CREATE TABLE slots (
        name TEXT NOT NULL, holder TEXT NOT NULL, held BIGINT NOT NULL, expires DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (name, holder)
    )""",
    """CREATE TABLE seen_rows (
        user_name TEXT NOT NULL, number BIGINT NOT NULL, digests BYTEA NOT NULL,
        expires DOUBLE PRECISION NOT NULL, PRIMARY KEY (user_name, number)
    )""",
    """CREATE TABLE habits (
        user_name TEXT PRIMARY KEY, hour BIGINT NOT NULL, taken BIGINT NOT NULL,
        usual DOUBLE PRECISION NOT NULL, hours BIGINT NOT NULL
    )""",
    """CREATE TABLE standings (
        subject TEXT PRIMARY KEY, step TEXT NOT NULL, strikes BIGINT NOT NULL,
        ends DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION NOT NULL
    )""",
    "CREATE INDEX standings_by_end ON standings (ends)",
    """CREATE TABLE alerts (
        raised DOUBLE PRECISION NOT NULL, subject TEXT NOT NULL, role_name TEXT NOT NULL,
        detector TEXT NOT NULL, step TEXT NOT NULL, evidence TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL
    )""",
    "CREATE INDEX alerts_by_subject ON alerts (subject, raised)",
    "ALTER TABLE api_keys ADD COLUMN expires BIGINT",
    """CREATE TABLE console_sessions (
        digest BYTEA PRIMARY KEY, sealed BYTEA NOT NULL, expires BIGINT NOT NULL
    )""",
    "ALTER TABLE state ADD COLUMN restored BIGINT",
)

_STEPS: Final = (_FORMAT_1, _FORMAT_2)
FORMAT: Final = len(_STEPS)


def make_tables(database: Database, created: int, salt: bytes) -> None:
    with database.writing():
        for statement in _FORMAT_1:
            database.run(statement)
        database.run("INSERT INTO state VALUES (1, ?, ?)", (created, salt))
        migrate(database)


def migrate(database: Database) -> None:
    """Takes all the missing steps or none. Of processes that try at once, the first leaves nothing to do."""
    with database.writing():
        [(format,)] = database.run("SELECT format FROM state")
        for reached, statements in enumerate(_STEPS[format:], format + 1):
            for statement in statements:
                database.run(statement)
            database.run("UPDATE state SET format = ?", (reached,))
