"""Drafts a policy from what stores hold, and adds to one what they have gained since.

A column is left clear only on evidence that it is harmless. No sampled value, no comment of the store's
and no password is ever written into a policy.
"""
