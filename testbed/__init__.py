"""Servers and data for tests and benchmarks. Everything here is thrown away afterwards."""


class Unavailable(Exception):
    """A program that is needed is not installed. The text says how to get it."""
