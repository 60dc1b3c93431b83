"""The catalog that clients query. It is made from what a role sees, never from a store's own."""
