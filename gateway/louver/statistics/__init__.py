"""Private statistics from ordinary SQL. Nothing here does I/O: steps that need rows ask for them."""
