"""The peers' side of a job: JSON in, the tables in DuckDB, and each question's outcome as JSON out."""

import json
import sys
from pathlib import Path

import duckdb


def serve(outcomes):
    job, database = json.load(sys.stdin), duckdb.connect()
    for table in job["tables"]:
        database.read_parquet(str(Path(job["files"], f"{table}.parquet"))).create(table)
    json.dump(outcomes(database, job), sys.stdout)
