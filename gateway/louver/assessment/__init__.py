"""Measures what an owner's own model gives away, by attacking it: a local file, or one named in the policy.

Every call to a model of the policy needs the role's `assesses`, and is recorded. Random choices are seeded,
since they protect nothing, so that an assessment in CI seldom changes unless its model does.
"""
