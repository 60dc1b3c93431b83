"""Expressions on people's rows, rewritten so that no row can make them fail."""
