"""The way of one statement, from its template to the last row of its answer. `Session` starts it."""
