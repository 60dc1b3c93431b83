"""Homomorphic encryption: what a client encrypts, what a worker computes on it, and how that is decrypted.

Each job's module holds both sides, so that they cannot drift apart. None touches a network.
"""
