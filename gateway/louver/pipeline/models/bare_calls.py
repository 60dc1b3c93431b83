"""A language model with no defence before it, for an assessment to compare the policy against.

No door leads here. It needs the role's `assesses`, and the audit log has each call before it is sent.
"""

import msgspec

from louver.errors import FORBIDDEN, Refusal
from louver.identity import Caller, CallerRecord
from louver.inference.language.failures import broken
from louver.inference.language.routes import Route
from louver.pipeline.gateway import Gateway
from louver_connectors.models.endpoint import EndpointError


class BareRecord(CallerRecord, tag="assessment"):
    """A bare call on `route`, or an assessment that was refused."""

    model: str | None = None
    route: str | None = None
    bytes: int = 0
    error: str | None = None


def refuse_unless_assessed(gateway: Gateway, caller: Caller, name: str) -> None:
    role, policy = caller.role, gateway.policy
    if name not in role.assesses:
        known = name if name in policy.models or name in policy.classifiers else None
        gateway.state.audit.write(BareRecord(*caller.recorded(), known, error=FORBIDDEN))
        own = ", ".join(sorted(role.assesses)) or "no model"
        hint = f"Role {role.name} assesses {own}. A role is granted a model by `assesses: [NAME]`."
        message = f'"{name[:100]}" is neither a model file nor a model that role {role.name} may assess'
        raise Refusal(FORBIDDEN, message, hint)


async def call_bare(
    gateway: Gateway, caller: Caller, name: str, route: Route, body: dict[str, object]
) -> bytes:
    refuse_unless_assessed(gateway, caller, name)
    model = gateway.models.open(caller, name, route)
    data = msgspec.json.encode(body | {"model": model.rule.upstream})
    gateway.state.audit.write(BareRecord(*caller.recorded(), name, route.path, len(data)))
    try:
        response = await model.endpoint.post(route.path, data, None)
        reply = await response.read()
        if response.status != 200:
            raise EndpointError(f"failed: its upstream answered {response.status} on /{route.path}")
    except EndpointError as error:
        raise broken(name, error) from None
    return reply
