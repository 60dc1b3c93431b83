"""What the dialects of SQLite, MySQL and Trino share: a tree is made plain, then written from tables."""
