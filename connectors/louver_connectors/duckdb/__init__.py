"""Embedded DuckDB: a store over files, and the engine that finishes queries in the gateway."""
