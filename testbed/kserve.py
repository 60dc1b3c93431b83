"""A real KServe model server, in an environment of its own that is installed on first use."""

import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from testbed import Unavailable
from testbed.networks import Network
from testbed.postgres import free_port
from testbed.servers import child, wait_until

VERSION: Final = "0.21.0"

# The server is KServe's own. Only the models are ours, and it is held to the loopback address.
_SERVER: Final = """
import json, sys
import kserve, numpy as np, uvicorn

class Network(kserve.Model):
    def __init__(self, name, layers):
        super().__init__(name)
        self.layers, self.ready = [(np.array(w), np.array(b)) for w, b in layers], True

    async def predict(self, request, headers=None, response_headers=None):
        values = np.column_stack([tensor.as_numpy() for tensor in request.inputs]).astype(float)
        for weights, bias in self.layers:
            hidden, values = values, np.maximum(logits := values @ weights + bias, 0)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        outputs = []
        for name, data in ("probabilities", odds / odds.sum(axis=1, keepdims=True)), ("embedding", hidden):
            outputs.append(kserve.InferOutput(name, list(data.shape), "FP64", data.ravel().tolist()))
        return kserve.InferResponse(request.id or "upstream-id", self.name, outputs, parameters={"pod": "a"})

configure = uvicorn.Config.__init__
uvicorn.Config.__init__ = lambda *args, **options: configure(*args, **options | {"host": "127.0.0.1"})
models = [Network(name, layers) for name, layers in json.load(open("models.json")).items()]
kserve.ModelServer(http_port=int(sys.argv[1]), enable_grpc=False, enable_latency_logging=False).start(models)
"""


def kserve_python() -> Path:
    """Its environment also has the protocol's clients: KServe's own, and Triton's."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "louver" / f"kserve-{VERSION}"
    python, done = folder / "bin" / "python", folder / "installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Several test processes may want it at once.
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        packages = [f"kserve=={VERSION}", "tritonclient[http]==2.73.0"]
        steps: list[list[str | Path]] = [
            [sys.executable, "-m", "venv", "--clear", folder],
            [python, "-m", "pip", "install", "--quiet", "--no-compile", *packages],
        ]
        for step in () if done.exists() else steps:
            if (result := subprocess.run(step, capture_output=True, text=True)).returncode:
                raise Unavailable(f"KServe cannot be installed in {folder}:\n{result.stderr[-2000:]}")
        done.touch()
    return python


@contextmanager
def kserve_server(folder: Path, models: Mapping[str, Network]) -> Iterator[str]:
    """Its base URL. Each model gives its probabilities, and then its last hidden layer."""
    python, port, log = kserve_python(), free_port(), folder / "kserve.log"
    layers = {name: [(w.tolist(), b.tolist()) for w, b in model.layers] for name, model in models.items()}
    (folder / "models.json").write_text(json.dumps(layers))
    log.unlink(missing_ok=True)
    with child([python, "-c", _SERVER, str(port)], log) as process:
        wait_until(lambda: "Uvicorn running" in log.read_text(errors="replace"), process, log, 180)
        yield f"http://127.0.0.1:{port}"
