"""Holds Louver to the masked copy: `python -m testbed.oracle --help`.

The copy is built here by another route than the gateway's, from masks written again in plain Python, and
kept in PostgreSQL. Generated queries must give the same names, types, rows and errors on both.
"""
