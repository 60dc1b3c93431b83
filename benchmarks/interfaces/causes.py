"""Why a cell may take more than twice its baseline, and how much more. Each was seen in a profile.

A pattern is searched for in a cell's name, which is `TABLE: ROW; COLUMN; SIZE`.
"""

from typing import Final

from benchmarks.interfaces.cells import Cause

_IN_A_SERVER: Final = r"^(?!Commands|Three)(?!.*\b(command|encrypted)\b).*"
_ADMINISTRATION: Final = "state|guard|schema|tokens|keys|api-keys|audit|diff|--help|assess (canaries|report)"

CAUSES: Final = [
    Cause(
        "a", _IN_A_SERVER, added=(2, 2),
        text="Each request has its key checked, its limits counted and its audit record written. "
        "Stores other than PostgreSQL are read on a thread",
    ),
    Cause(
        "b", "^(?=On (DuckDB|CSV|Parquet))" + _IN_A_SERVER, added=(3, 3),
        text="DuckDB plans the masked relation anew for each statement",
    ),
    Cause(
        "c", _IN_A_SERVER + "(tokens (ordered|matched)|list tables;|describe a table;)", added=(7, 0),
        text="Embedded DuckDB finishes the query, and must first be handed the rows and plan it",
    ),
    Cause(
        "d", _IN_A_SERVER + "(reveal|look up a value|EXPLAIN)", added=(4, 0),
        text="The statement is planned each time",
    ),
    Cause(
        "e", "^On Trino: reveal", times=3,
        text="A second query makes sure that the value is in one of the role's rows",
    ),
    Cause(
        "f", "clear rows", added=(0, 70),
        text="Each row is remembered by a keyed hash, for the limit on new rows",
    ),
    Cause(
        "g", _IN_A_SERVER + "vault", added=(2, 35),
        text="Values are found by a keyed digest. New ones are sealed, get a token of their own format, "
        "and are committed first",
    ),
    Cause(
        "h", "^On (MariaDB|SQLite): tokens looked up", added=(0, 80),
        text="The table is scanned for a list of tokens, as its index would give the rows in the order of "
        "the real values",
    ),
    Cause(
        "i", "^Console: budgets", added=(40, 250),
        text="Every charge is read as exact fractions. The chart adds them up, and turns 600 sums into "
        "epsilons",
    ),
    Cause(
        "j", "^(?=On SQLite)" + _IN_A_SERVER + "; large", times=4.5,
        text="SQLite lets a column hold any type, so values are checked, and some masks call Python",
    ),
    Cause("k", "MCP", added=(1, 45), text="Each distinct cell is scanned for personal data"),
    Cause(
        "l", _IN_A_SERVER + "(scrub|new text)", added=(4, 80),
        text="A neural model looks for names. The baseline looks for none",
    ),
    Cause(
        "m", "(clear rows, counted|fake); MCP", added=(0, 300),
        text="Each of 1,000 names goes through that model, and is looked for among the role's known values",
    ),
    Cause(
        "n", "streamed", added=(2, 60),
        text="Each event is parsed, searched for placeholders and secrets, and written again",
    ),
    Cause(
        "o", ": classifier", added=(0, 200),
        text="The guard compares each row with the caller's earlier rows",
    ),
    Cause(
        "p", "^(?!Three)(?!.*command).*private count", times=8, added=(25, 25),
        text="The store groups by person before it counts. Noise is drawn exactly, and the charge is written "
        "to disk",
    ),
    Cause(
        "q", "^(?!Three)(?!.*command).*private average", times=35, added=(25, 25),
        text="The store also totals each person's values under every candidate cap, in one or two queries",
    ),
    Cause(
        "r", "^Three", added=(150, 280),
        text="Three gateways share the two cores. Each plans, charges and reads, and they meet over TLS",
    ),
    Cause(
        "s", "^Three parties: solve", added=(1000, 1000),
        text="Each party starts a process that solves the equations on secret shares",
    ),
    Cause(
        "t", "encrypted", added=(60, 60),
        text="Ciphertexts of a fixed size are made, sent through the gateway and opened, however few values "
        "they hold. The baseline sends the values in clear",
    ),
    Cause(
        "u", "encrypted look-up", added=(0, 250),
        text="The worker computes over the whole list, so as not to learn the key",
    ),
    Cause(
        "v", rf"\bcommand;|^Commands.*: (?!{_ADMINISTRATION})", added=(850, 1000),
        text="Python imports the planner, sqlglot, pyarrow, numpy and the store's driver",
    ),
    Cause(
        "w", f"^Commands: ({_ADMINISTRATION})", added=(100, 100),
        text="Python imports click, the policy language and cryptography",
    ),
    Cause(
        "x", "scrub; command|by store: check", added=(600, 600),
        text="The policy has a `scrub` mask, so the model that finds names is loaded",
    ),
    Cause(
        "y", "^On CSV.*; command;|^Commands.*; CSV;", added=(1100, 1100),
        text="Every CSV file of the folder is read and checked whole at the start",
    ),
    Cause(
        "z", "^Commands: guard", added=(60, 60),
        text="Python also imports the guard, and asyncio for its webhook",
    ),
    Cause(
        "A", "^Commands: guard (un)?block", added=(0, 130),
        text="The policy is loaded, to find the webhook",
    ),
    Cause(
        "B", "^Commands: api-keys revoke", added=(250, 250),
        text="It waits until no gateway can still hold the key to be good",
    ),
    Cause(
        "C", "^Commands: tokens erase", added=(0, 120),
        text="The state's whole file is written anew, so that no copy of the link stays in it",
    ),
    Cause(
        "D", "^Console: who sees what", added=(3, 12),
        text="Each role's masks come from its grants, and all columns are filtered and counted",
    ),
]  # fmt: skip
