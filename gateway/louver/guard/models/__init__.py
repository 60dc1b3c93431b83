"""Notices clients whose calls to a model are made up to take it apart. Nothing here refuses a call."""
