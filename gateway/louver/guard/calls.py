"""Holds callers to their limits on tokens and on model calls at once."""

from louver.guard import Caller, Guard


class CallLimits:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def begin_call(self, caller: Caller, address: str | None = None) -> None:
        self._guard.meter(caller, address).enter("concurrent_calls", "calls")

    def take_tokens(self, caller: Caller, tokens: int, address: str | None = None) -> None:
        meter = self._guard.meter(caller, address)
        meter.take([(lease, tokens) for lease in meter.leases("tokens")], "prompt")

    def end_call(self, caller: Caller, more_tokens: int, address: str | None = None) -> None:
        """`more_tokens` were used beyond those taken, or fewer."""
        meter = self._guard.meter(caller, address)
        meter.owe(meter.leases("tokens"), more_tokens)
        meter.leave("concurrent_calls")
