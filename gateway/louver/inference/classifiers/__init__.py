"""Classifiers: only possible inputs reach them, and only what the policy allows of their scores leaves."""
