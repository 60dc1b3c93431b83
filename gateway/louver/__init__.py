"""Louver, a privacy gateway. Programs use `Client`; everything else is reached through the `louver` command."""
