"""Loads a policy: all of it, or none of it and every problem with its file and line."""

from dataclasses import replace
from pathlib import Path

from louver_policies.includes import gather
from louver_policies.limits import DEFAULT_LIMITS, read_budget, read_limits
from louver_policies.model import PUBLIC, Policy
from louver_policies.models import read_detection, read_model
from louver_policies.nodes import Findings
from louver_policies.problems import PolicyError
from louver_policies.roles import Definitions, read_role
from louver_policies.sources import read_source
from louver_policies.tags import read_tag
from louver_policies.users import read_users
from louver_policies.version import digest


def load_policy(path: Path) -> Policy:
    """Raises `PolicyError`."""
    findings = Findings([], [])
    sections = gather(path, findings)
    tags = {name: read_tag(name, node) for name, node in sections["tags"].items()}
    tag_names = frozenset({PUBLIC, *tags})
    sources = {name: read_source(name, node, tag_names) for name, node in sections["sources"].items()}
    budgets = {name: read_budget(name, node) for name, node in sections["budgets"].items()}
    listed = sections["models"]
    models = {name: model for name, node in listed.items() if (model := read_model(name, node, tags))}
    ner, known_tags = read_detection(sections["detection"], tags)
    limits = read_limits(sections["limits"], DEFAULT_LIMITS)
    defined = Definitions(sources, tags, budgets, listed, sections["workers"], limits)
    roles = {name: read_role(name, node, defined) for name, node in sections["roles"].items()}
    users = read_users(sections["users"], roles)
    if findings.problems:
        raise PolicyError(findings.problems)
    warnings = tuple(sorted(set(findings.warnings)))
    policy = Policy("", sources, tag_names, roles, budgets, users, models, ner, known_tags, warnings)
    return replace(policy, version=digest(policy))
