"""Shows how far a long command has come, and lets a signal stop it at once."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Final

import click

from louver.cli.printing import printable

_QUIET_SECONDS: Final = 2.0


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Gives a function that may be called often. A short run shows nothing."""
    due, live, shown = monotonic() + _QUIET_SECONDS, sys.stderr.isatty(), False

    def progress(text: str) -> None:
        nonlocal due, shown
        if monotonic() >= due:
            due, shown = monotonic() + (0.2 if live else _QUIET_SECONDS), True
            click.echo(f"\r{printable(text)}\033[K" if live else printable(text), err=True, nl=not live)

    try:
        yield progress
    finally:
        if live and shown:
            click.echo("\r\033[K", err=True, nl=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the work as Ctrl-C does, so that its unfinished files are removed."""

    def stop(*_: object) -> None:
        raise KeyboardInterrupt

    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup, a hang-up is to be ignored.
    before = {own: signal.signal(own, stop) for own in stops if signal.getsignal(own) != signal.SIG_IGN}
    try:
        yield
    finally:
        for own, handler in before.items():
            signal.signal(own, handler)
