"""PostgreSQL's protocol, version 3, as functions on bytes. Nothing here does any I/O."""
