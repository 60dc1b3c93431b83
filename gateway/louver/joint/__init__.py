"""Computation among gateways that keep their data from each other. Nothing here reads a store."""
