"""The examples in docs/joint.md run, between three gateways."""

import re
from contextlib import ExitStack

import duckdb

from testbed.manual import Terminal, commands, policies
from testbed.postgres import free_port

HOSPITAL = {
    "stays": "SELECT 'p' || n AS email, ['cardiology', 'oncology'][1 + n % 2] AS ward, n % 90 AS cost",
    "views": "SELECT 'p' || n AS email, 'spring' AS campaign",
    "orders": "SELECT 'p' || n AS email, n % 90 AS total, date '2026-04-01' AS placed",
    "accounts": "SELECT '2026Q1' AS quarter, 1 AS revenue, 2 AS claims",
    "signals": "SELECT 'LV123' AS flight, n % 7 AS x, n % 11 AS y, n % 13 AS z, n % 17 AS heard",
}
HOSPITAL_POLICY = """
    sources:
      hospitals:
        tables:
          views: {person: email, columns: {campaign: public}}
          orders: {person: email, columns: {total: public, placed: public}}
          accounts: {person: none, columns: {quarter: public, revenue: public, claims: public}}
          signals: {person: none, columns: {flight: public, x: public, y: public, z: public, heard: public}}
        joint: {jobs: [statistics, match]}
    roles:
      researcher: {reads: [hospitals.accounts, hospitals.signals]}
"""


def test_statistics_a_match_a_sum_and_least_squares(tmp_path):
    """Three parties have north's policy, each with its own name. Two of them stand for `ads` and `shop`."""
    policy, exact = policies("joint")
    query, match = commands("joint")
    addresses = {
        f"{name}.example.org:8500": f"127.0.0.1:{free_port()}" for name in ("north", "south", "west")
    }
    certificates = {
        f"{name}.pem": str(tmp_path / name / f"{name}.pem") for name in ("north", "south", "west")
    }
    with ExitStack() as stack:
        parties = {
            name: stack.enter_context(Terminal(tmp_path / name, addresses | certificates))
            for name in ("north", "south", "west")
        }
        for name, party in parties.items():
            party.run(f"louver joint certificate {name}", "mkdir data")
            for table, rows in HOSPITAL.items():
                duckdb.sql(f"{rows} FROM range(2000) AS numbers(n)").write_csv(
                    f"{party.folder}/data/{table}.csv"
                )
            own = policy.replace(f", user: {name}", "").replace("party: north", f"party: {name}")
            if name != "north":
                own = own.replace("north.key", f"{name}.key").replace("north.pem}", "north.pem, user: ana}")
            party.save(own, exact, HOSPITAL_POLICY)
        for name in "south", "west":
            parties[name].run("louver serve")
        north = parties["north"]
        north.names |= {"--among ads": "--among north", "--ask shop": "--ask south"}
        assert re.search(r"oncology +[\d,]+ ± ", north.run("louver state create", query))
        assert " ± " in north.run(match)
        assert "6000" in north.run("louver joint sum quarter --param 2026Q1 --user ana")
        assert "squares" in north.run("louver joint solve position --param LV123 --user ana")
