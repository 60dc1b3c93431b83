"""PostgreSQL as a store, through a client of our own so that rows can be relayed undecoded."""
