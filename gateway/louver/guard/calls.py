"""Holds each user, within this process, to their limits on tokens and on model calls at once."""

from collections import Counter
from time import monotonic

from louver.errors import Throttled
from louver.guard import Caller, Guard


class CallLimits:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._open: Counter[str] = Counter()

    def begin_call(self, caller: Caller) -> None:
        most = caller.role.limits.concurrent_calls
        if most is not None and self._open[caller.user] >= most:
            message = f"{caller.user} has reached the limit of {most:,} calls at once"
            self._exceed(caller, "concurrent_calls", Throttled(message, 1))
        self._open[caller.user] += 1

    def take_tokens(self, caller: Caller, tokens: int) -> None:
        allowance = self._guard.allowance(caller.user, "tokens", caller.role.limits.tokens)
        if allowance and not allowance.take(tokens, monotonic()):
            self._exceed(caller, "tokens", allowance.refusal(caller.user, tokens, "prompt"))

    def end_call(self, caller: Caller, more_tokens: int) -> None:
        """`more_tokens` were used beyond those taken, or fewer. A debt holds up later calls."""
        self._open[caller.user] -= 1
        if allowance := self._guard.allowance(caller.user, "tokens", caller.role.limits.tokens):
            allowance.take(0, monotonic())
            allowance.left -= more_tokens

    def _exceed(self, caller: Caller, limit: str, refusal: Throttled) -> None:
        self._guard.excesses[caller.role.name, limit] += 1
        if caller.role.enforced:
            raise refusal
