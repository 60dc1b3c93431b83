"""Chats through `louver serve`, with detection, audit log and limits on, beside LiteLLM masking nothing.

Each relay is one process. Its clients and its upstream share another.
"""

import json
import re
import socket
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import uvloop

from benchmarks.figures import Figure
from benchmarks.models import load
from benchmarks.peers import python_of
from louver.detection.credentials import PREFIXES
from testbed.gateway import Served, write_policy
from testbed.postgres import free_port
from testbed.servers import child, wait_until
from testbed.upstream import Turn, Upstream, last_text

_CLIENTS: Final = 16
_POLICY: Final = """\
models:
  chat: {{api: openai, url: "http://127.0.0.1:{port}/v1", api_key: upstream}}
  streaming: {{api: openai, url: "{streaming}"}}
limits: {{requests: 100000000/minute, tokens: 100000000000/day}}
roles: {{app: {{models: [chat, streaming]}}}}
users: {{ana: {{roles: [app], api_key: {key}}}}}
"""
_COMPLAINT: Final = (
    "The parcel was due last week, and the tracking page has said the same thing ever since. I wrote twice "
    "and got only an automatic answer. Please find out where it is, or send another and tell me when. "
)


def run(quick: bool) -> Iterator[Figure]:
    port = free_port()
    with TemporaryDirectory() as name, Upstream() as streaming:
        policy = _POLICY.format(port=port, streaming=streaming.url, key=load.KEY)
        with Served(write_policy(Path(name), policy)) as gateway, _litellm(Path(name), port) as peer:
            yield from uvloop.run(_requests(gateway, peer, port, rounds=1 if quick else 6))
            yield from uvloop.run(_long_chat(gateway, port))
            yield from _stream(gateway, streaming)


def _prompt(number: int) -> str:
    return f"I'm Greta Lindqvist, at customer{number}@example.org or +44 20 7946 0958. {_COMPLAINT * 5}"[
        :1024
    ]


def _port(gateway: Served) -> int:
    return int(gateway.url.rpartition(":")[2])


async def _requests(gateway: Served, peer: int, upstream: int, rounds: int) -> list[Figure]:
    requests = [load.request([_prompt(number)]) for number in range(2 * _CLIENTS)]
    relays = _port(gateway), peer
    rates: dict[int, list[float]] = {port: [] for port in relays}
    waits: dict[int, list[float]] = {port: [] for port in (*relays, upstream)}
    async with load.answering(upstream):
        for port in relays:
            await load.timed(port, requests)
        for _ in range(rounds):
            for port in rates:
                rates[port].append(await load.rate(port, requests, 2, _CLIENTS))
            for port in waits:
                waits[port].append(await load.latency(port, requests, 0.5))
    ours, theirs = (max(rates[port]) for port in relays)
    added = [min(waits[port]) - min(waits[upstream]) for port in relays]
    work = f"1 KB prompts already scanned, audit on, {_CLIENTS} clients"
    return [
        Figure(work, ours, "requests/s", ("LiteLLM", theirs), at_least=15),
        Figure("the same, one client: time added", added[0], "ms", at_most=1),
        Figure("the same, one client: time added by LiteLLM", added[1], "ms"),
    ]


async def _long_chat(gateway: Served, upstream: int) -> list[Figure]:
    texts = [_prompt(number) for number in range(1000, 1099)]
    async with load.answering(upstream):
        await load.timed(_port(gateway), [load.request(texts[:-2])])
        before = _scanned(gateway)
        await load.timed(_port(gateway), [turn := load.request(texts)])
        scanned = _scanned(gateway) - before
        added = await load.latency(_port(gateway), [turn], 1) - await load.latency(upstream, [turn], 0.3)
    new = sum(map(len, texts[-2:]))
    return [
        Figure("turn 50 of a 100 KB chat: scanned", scanned, "characters", ("new", new), 1, 1),
        Figure("the same: time added by its history", added, "ms"),
    ]


def _scanned(gateway: Served) -> float:
    with urllib.request.urlopen(f"{gateway.url}/metrics") as response:
        return float(re.findall(r"\nlouver_model_scanned_characters_total (.*)", response.read().decode())[0])


class _Words(Turn):
    def pieces(self, text: str | None) -> list[str]:
        return re.findall(r" ?[^ ]+", text or "")


def _stream(gateway: Served, upstream: Upstream) -> Iterator[Figure]:
    """A word is late if it does not leave with its own event. "I" may begin an id, and "do" a key."""
    upstream.script = lambda body: _Words(last_text(body))
    text = _prompt(0) + load.REPLY.replace("ADDRESS", "you")
    body = json.dumps({"model": "streaming", "stream": True, "messages": [{"role": "user", "content": text}]})
    asked = urllib.request.Request(
        f"{gateway.url}/v1/chat/completions", body.encode(), {"x-api-key": load.KEY}
    )
    with urllib.request.urlopen(asked) as response:
        events = [json.loads(line[6:]) for line in response if line.startswith(b"data: {")]
    pieces = [event["choices"][0]["delta"].get("content", "") for event in events[1:]]
    if "".join(pieces) != text:
        raise RuntimeError("the stream did not come back whole")
    words = _Words().pieces(last_text(upstream.received[0].body))
    late = [word for word, piece in zip(words, pieces, strict=False) if not piece.endswith(word[-1])]
    keys = {prefix[:length] for prefix in PREFIXES for length in range(1, len(prefix))}
    needless = [word for word in late if not (re.search(r"\d|\b[A-Z]$", word) or word.strip() in keys)]
    yield Figure(f"a stream of {len(words)} words: held back for an event", len(late), "words")
    yield Figure("the same, of those that cannot begin a value", len(needless), "words", at_most=0)


@contextmanager
def _litellm(folder: Path, upstream: int) -> Iterator[int]:
    python, port, log = (
        python_of("LiteLLM", ["litellm[proxy]==1.108.22"]),
        free_port(),
        folder / "litellm.log",
    )
    model = {
        "model": "openai/gpt-4o-mini",
        "api_base": f"http://127.0.0.1:{upstream}/v1",
        "api_key": "upstream",
    }
    settings = {
        "model_list": [{"model_name": "chat", "litellm_params": model}],
        "general_settings": {"master_key": load.KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(settings))
    # As its guide to production has it, and with nothing fetched from or sent to the network.
    quiet = ["LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
    options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]

    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with child(["env", *quiet, python.with_name("litellm"), *options], log) as process:
        wait_until(listening, process, log, 300)
        yield port
