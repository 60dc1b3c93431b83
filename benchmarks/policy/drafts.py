"""`louver init`, then `louver check`, on Chinook and on databases that its rules were not fitted to.

A column is left clear, and so usable, if the draft's role reads it unmasked. Labels are model-labelled.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import psycopg

from benchmarks.figures import Figure
from louver_policies.loading import load_policy
from testbed import Unavailable
from testbed.estates import chinook, clear_columns, estates
from testbed.gateway import louver
from testbed.postgres import Postgres
from testbed.stores import Server


def run(store: Postgres) -> Iterator[Figure]:
    sets = {"Chinook": [], "held-out databases": list(estates("held_out"))}
    urls: dict[str, str] = {}
    for estate in sets["held-out databases"]:
        urls[estate.name] = Server("postgres", store.url()).load(estate.tables)
        with psycopg.connect(urls[estate.name]) as owner:
            owner.execute(estate.commenting().encode())
    data = Path(os.environ.get("LOUVER_DATA") or Path(__file__).parents[3] / "shared" / "data")
    if not data.is_dir():
        raise Unavailable(f"the public data sets are not in {data}; set LOUVER_DATA to their folder")
    labelled, urls["chinook"] = chinook(store, data)
    sets["Chinook"].append(labelled)
    clear, passed = _draft(urls)
    yield Figure("drafts that fail `louver check` as written", not passed, at_most=0)
    for name, listed in sets.items():
        leaks = sum(len(estate.personal & clear[estate.name]) for estate in listed)
        personal = sum(len(estate.personal) for estate in listed)
        yield Figure(f"{name}: personal columns left clear, of {personal}", leaks, at_most=0)
        usable = sum(len(estate.harmless & clear[estate.name]) for estate in listed)
        harmless = sum(len(estate.harmless) for estate in listed)
        yield Figure(
            f"{name}: harmless columns left clear, of {harmless}", 100 * usable / harmless, "%", at_least=80
        )


def _draft(urls: Mapping[str, str]) -> tuple[dict[str, set[tuple[str, str]]], bool]:
    with tempfile.TemporaryDirectory() as folder:
        louver("init", *(f"{name}={url}" for name, url in urls.items()), cwd=Path(folder)).check_returncode()
        policy = load_policy(Path(folder) / "louver.yaml")
        passed = louver("check", cwd=Path(folder)).returncode == 0
    return {name: clear_columns(policy, name) for name in urls}, passed
