"""Each mask, written once."""
