"""Loads a policy: all of it, or none of it and every problem with its file and line."""

from dataclasses import replace
from pathlib import Path

from louver_policies.cautions import overlaps, unbounded
from louver_policies.classifiers import read_classifiers
from louver_policies.guard import read_guard
from louver_policies.includes import gather
from louver_policies.limits import DEFAULT_LIMITS, read_budget, read_limits
from louver_policies.model import PUBLIC, Policy
from louver_policies.models import read_detection, read_model
from louver_policies.nodes import Findings
from louver_policies.oidc import read_oidc
from louver_policies.problems import PolicyError
from louver_policies.reading import Reading
from louver_policies.roles import Definitions, read_roles
from louver_policies.sources import read_source
from louver_policies.tags import read_tag
from louver_policies.users import read_users
from louver_policies.version import digest
from louver_policies.workers import read_worker


def load_policy(path: Path, read: Reading | None = None, *, secrets: bool = True) -> Policy:
    """Raises `PolicyError`. `read` is told of each file that the load depends on.

    Without `secrets`, each `env:NAME` stays as it is written: such a policy can be compared, but not served.
    """
    findings = Findings([], [], read or Reading(), secrets)
    sections = gather(path, findings)
    tags = {name: read_tag(name, node) for name, node in sections["tags"].items()}
    tag_names = frozenset({PUBLIC, *tags})
    capped = frozenset(name for name, tag in tags.items() if tag.is_capped)
    sources = {
        name: replace(read_source(name, node, tag_names, sections["users"]), capped=capped)
        for name, node in sections["sources"].items()
    }
    budgets = {name: read_budget(name, node) for name, node in sections["budgets"].items()}
    listed = sections["models"]
    classifiers = read_classifiers(listed)
    models = {name: read_model(name, node, tags) for name, node in listed.items() if name not in classifiers}
    ner, known_tags = read_detection(sections["detection"], tags)
    limits = read_limits(sections["limits"], DEFAULT_LIMITS)
    defined = Definitions(sources, tags, budgets, listed, sections["workers"], limits)
    roles = read_roles(sections["roles"], defined)
    users = read_users(sections["users"], roles)
    policy = Policy(
        version="",
        sources=sources,
        tags=tag_names,
        roles=roles,
        budgets=budgets,
        users=users,
        models=models,
        ner=ner,
        known_tags=known_tags,
        oidc=read_oidc(sections["oidc"], roles),
        classifiers=classifiers,
        guard=read_guard(sections["guard"]),
        workers={name: read_worker(name, node) for name, node in sections["workers"].items()},
        definitions=tags,
        warnings=tuple(
            sorted({*findings.warnings, *overlaps(users.values(), roles), *unbounded(roles.values())})
        ),
    )
    if findings.problems:
        raise PolicyError(findings.problems)
    return replace(policy, version=digest(policy))
