"""The PostgreSQL door. It speaks the protocol, and leaves every question of privacy to the pipeline."""

from louver.pgwire.server import Server

__all__ = ["Server"]
