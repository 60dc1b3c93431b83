"""Sets up the parties of a joint source on one machine."""

import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from louver.joint.credentials import write_certificate


def introduce(folder: Path, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each party's `joint`, with a free port, and a key that is made in `folder` if need be.

    Every other party acts as a user of its own name.
    """
    with ExitStack() as held:
        ports = {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }
    for name in names:
        if not (folder / f"{name}.key").exists():
            write_certificate(folder, name, 30)

    def party(name: str, own: str) -> dict[str, str]:
        listed = {"address": f"127.0.0.1:{ports[name]}", "certificate": str(folder / f"{name}.pem")}
        return listed if name == own else listed | {"user": name}

    return {
        own: {"party": own, "key": str(folder / f"{own}.key"), "parties": {n: party(n, own) for n in names}}
        for own in names
    }
