"""Louver's policy language: loading, checking, and deciding what each role sees."""
