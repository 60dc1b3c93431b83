"""Noise, and what it costs. Nothing here can be seeded or turned off."""
