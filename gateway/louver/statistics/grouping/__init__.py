"""The groups of an answer: listed from public knowledge, or chosen privately."""
