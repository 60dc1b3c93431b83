"""The one way from a request to data, shared by every door."""
