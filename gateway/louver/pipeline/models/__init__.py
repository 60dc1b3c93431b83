"""Calls to language models and classifiers, each under a user and a role, limited and recorded."""
