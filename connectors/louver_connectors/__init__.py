"""Connectors to the stores that Louver reads, and the PostgreSQL wire codec."""
