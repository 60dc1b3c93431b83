"""Hands a job to a peer, in its own environment."""

import json
from pathlib import Path
from typing import Any, Final

from benchmarks.peers import output, python_of

_PACKAGES: Final = {
    "SmartNoise": ["smartnoise-sql==1.0.10", "duckdb>=1.4,<1.5"],
    "Qrlew": ["pyqrlew==0.9.27", "duckdb>=2.0,<2.1"],
}


def outcomes(peer: str, job: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By question: whether it was taken `verbatim`, and its `error` and `seconds` if it was answered."""
    script = Path(__file__).with_name(f"peer_{peer.lower()}.py")
    python = python_of(peer, _PACKAGES[peer])
    return dict(json.loads(output(peer, [python, script], json.dumps(job, default=str))))
