"""`louver keys`. Each change is recorded in the audit log, and none needs a gateway to be stopped."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from louver.cli.options import Home, with_home
from louver.cli.printing import notice
from louver.errors import BAD_VALUE, Refusal
from louver.masks.tag_keys import TagKeys
from louver.state import State, rotation, shares
from louver.state.master import (
    MASTER_FILE,
    MASTER_VARIABLE,
    SHARES_VARIABLE,
    ask_for_shares,
    read_shares,
    write_secret,
)

_COUNT = click.IntRange(2, shares.MOST_SHARES)
_OLD_BACKUPS = "Backups made before now still need the old master key."
_RESTART = "Running gateways keep the old key until they are restarted."

_with_leaked = click.option(
    "--leaked",
    is_flag=True,
    help="Someone may have the old key and a copy of the state. Restart gateways after it.",
)
_with_tag = click.option(
    "--tag", required=True, metavar="NAME", help="The tag whose tokens, hashes or fakes these are."
)


@click.group("keys")
def command() -> None:
    """The master key, which wraps all others, and the keys of tags."""


@command.command()
@_with_leaked
@with_home
def rotate(home: Home, leaked: bool) -> None:
    """Wrap the data keys under a new master key. Every token stays as it is.

    The new key replaces master.key. Where the key is in LOUVER_MASTER_KEY, give the new one in
    LOUVER_NEW_MASTER_KEY.
    """
    with State.open(home.state) as state:
        place = rotation.rotate(state, leaked)
    if place == MASTER_FILE:
        click.echo(f"Rotated. The new master key is in {state.path / MASTER_FILE}")
    else:
        click.echo(f"Rotated. From now on, set {MASTER_VARIABLE} to the new key")
    notice(_OLD_BACKUPS)
    if place == MASTER_FILE and not isinstance(home.state, Path):
        notice("Copy that file to each other machine that shares this state, before its gateway next starts.")


@command.command()
@click.option(
    "--shares", "-n", "count", type=_COUNT, default=5, show_default=True, help="How many custodians."
)
@click.option(
    "--threshold", "-t", type=_COUNT, default=3, show_default=True, help="How many of them must meet."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write a file for each, and print none.",
)
@click.option("--new-key", is_flag=True, help="Rotate too, so that no copy of the old master key is of use.")
@_with_leaked
@with_home
def split(home: Home, count: int, threshold: int, out: Path | None, new_key: bool, leaked: bool) -> None:
    """Print a share of the master key for each custodian, and remove master.key.

    From then on the state opens only with enough shares: in LOUVER_KEY_SHARES, or typed at the terminal.
    Splitting again makes a new master key, which voids the old shares.
    """
    if threshold > count:
        raise click.UsageError("--threshold cannot be more than --shares.")
    files = [out / f"share-{number}.txt" for number in range(1, count + 1)] if out else []
    if taken := next(filter(os.path.lexists, files), None):
        raise click.ClickException(f"{taken} exists already")
    if not out and _goes_nowhere():
        raise click.UsageError("The shares would be lost, as standard output goes nowhere.")

    def deliver(lines: list[str]) -> None:
        if not out:
            click.echo("\n".join(lines))
            with suppress(OSError):
                os.fsync(sys.stdout.fileno())
            return
        out.mkdir(0o700, parents=True, exist_ok=True)
        for file, line in zip(files, lines, strict=True):
            write_secret(file, line.encode())

    with State.open(home.state) as state:
        if out and out.resolve().is_relative_to(state.path.resolve()):
            raise click.UsageError("Shares that are kept in the state's folder protect nothing.")
        new = rotation.hand_to_custodians(state, threshold, count, deliver, new_key, leaked)
    notice(
        f"Any {threshold} of the {count} shares open the state. Give each to one custodian, and keep none."
    )
    notice(_OLD_BACKUPS if new else "A copy of the master key still opens it too; --new-key would end that.")
    if MASTER_VARIABLE in os.environ:
        notice(f"Remove {MASTER_VARIABLE} wherever it is set: it is used in place of shares.")


@command.command()
@click.argument("given", nargs=-1, metavar="[SHARE|FILE]...")
@click.option(
    "--restore", is_flag=True, help="End the custody: write the state's master.key, and print nothing."
)
@with_home
def combine(home: Home, given: tuple[str, ...], restore: bool) -> None:
    """Print the master key that shares give. With none named, read them from standard input."""
    lines = read_shares(given)
    if not given and not sys.stdin.isatty():
        lines = shares.shares_in(sys.stdin.buffer.read(1 << 20).decode(errors="replace"))
    master = shares.combine(lines := ask_for_shares(lines))
    if not restore:
        click.echo(master)
        return
    os.environ[SHARES_VARIABLE] = ",".join(lines)
    with State.open(home.state) as state:
        rotation.end_custody(state, master)
    notice(f"Wrote {state.path / MASTER_FILE}. The shares still give it, until: louver keys rotate")


@command.command()
@_with_tag
@with_home
def renew(home: Home, tag: str) -> None:
    """Give a tag a new key, and so new tokens. Revealing then needs a token's --key-version."""
    with State.open(home.state) as state:
        version = _renewed(state, tag)
    click.echo(f"Tag {tag} has a new key, of version {version}")
    notice(f"{_RESTART} Note which version made the tokens that you keep: a token does not say.")


@command.command()
@_with_tag
@click.option(
    "--key-version",
    "version",
    type=click.IntRange(1),
    metavar="N",
    help="Only this one. [default: all so far]",
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_home
def destroy(home: Home, tag: str, version: int | None, yes: bool) -> None:
    """Destroy a tag's keys, so that nobody can turn their tokens back. The tag goes on under a new key."""
    with State.open(home.state) as state:
        keys = TagKeys(state)
        had = _versions(keys, tag)
        if version is not None and version not in had:
            raise Refusal(BAD_VALUE, f"the key of tag {tag} has versions {_listed(had)}, and no {version}")
        doomed = [version] if version else list(had)
        if not yes:
            click.confirm(
                f"Tokens of tag {tag} under version {_listed(doomed)} can then never be revealed. Go on?",
                abort=True,
                err=True,
            )
        if max(had) in doomed:
            notice(f"Tag {tag} goes on under version {_renewed(state, tag)}. {_RESTART}")
        state.audit.write({"kind": "key destroyed", "tag": tag, "versions": doomed})
        keys.destroy(tag, doomed)
    click.echo(f"Destroyed version {_listed(doomed)} of the key of tag {tag}")
    notice("Backups still hold it. To make them useless, rotate the master key and destroy the old one.")


def _versions(keys: TagKeys, tag: str) -> dict[int, bool]:
    if not (tag.isprintable() and (had := keys.versions(tag))):
        hint = (
            "A tag gets one when its first token, hash or fake is made. For the vault: louver tokens erase."
        )
        raise Refusal(BAD_VALUE, f'tag "{tag}" has no key', hint)
    return had


def _renewed(state: State, tag: str) -> int | None:
    _versions(keys := TagKeys(state), tag)
    state.audit.write({"kind": "key renewed", "tag": tag})
    return keys.renew(tag)


def _listed(versions: Iterable[int]) -> str:
    return ", ".join(map(str, versions))


def _goes_nowhere() -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdout.fileno()), Path(os.devnull).stat())
    return False
