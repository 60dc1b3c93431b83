"""Clipped totals from the store, their noise, and the estimates that are read from them."""
