"""A call that is under way when its caller's access ends."""

import asyncio
import json
import threading

import pytest
from aiohttp.test_utils import TestClient, TestServer

from louver.http.server import create_app
from louver.pipeline import Gateway
from testbed.upstream import begin_stream, chunk, framed

POLICY = """
models:
  chat: {{api: openai, url: '{url}'}}
  credit: {{api: open-inference, url: '{url}'}}
detection: {{ner: none}}
roles: {{app: {{models: [chat, credit]}}, other: {{}}}}
users: {{{user}: {{roles: [{role}]}}}}
"""
CHAT = {"model": "chat", "messages": [{"role": "user", "content": "hi"}]}
ROW = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1, 2]}]}
# The status and the message of each way in which access ends.
ENDINGS = {
    "revoked": (401, "the API key is no longer valid"),
    "removed": (401, "the policy has no user"),
    "moved": (403, "permission denied to set role"),
    "blocked": (429, "the guard has blocked user ana"),
}


@pytest.fixture
def serve(policy_of, state, upstream):
    """Runs `talk(client, end)` against a gateway, where `end(how)` ends the client's access."""

    def policy(user="ana", role="app"):
        return policy_of(POLICY.format(url=upstream.url, user=user, role=role))

    async def run(talk):
        gateway, (issued, key) = Gateway(policy(), state), state.api_keys.issue("ana")

        async def end(how):
            if how == "revoked":
                await asyncio.to_thread(state.api_keys.revoke, issued.id)
            elif how == "blocked":
                gateway.guard.ladder.block("user ana", 600, "a test", "root")
                await gateway.guard.settle()
            else:
                changed = {"removed": {"user": "bo"}, "moved": {"role": "other"}, "reloaded": {}}[how]
                Gateway(policy(**changed), state, gateway).take_over()

        async with TestClient(TestServer(create_app(gateway)), headers={"x-api-key": key}) as client:
            async with asyncio.timeout(60):
                result = await talk(client, end)
            assert "louver_model_calls_open 0.0" in await (await client.get("/metrics")).text()
        await gateway.close()
        return result

    return lambda talk: asyncio.run(run(talk))


@pytest.mark.parametrize("how", [*ENDINGS, "reloaded"])
def test_no_more_of_a_stream_leaves(serve, upstream, state, monkeypatch, how):
    monkeypatch.setattr("louver.pipeline.models.calls._CHECK_SECONDS", 600)
    go_on = threading.Event()

    async def in_two_parts(request):
        response = await begin_stream(request)
        await response.write(framed(chunk({"content": "before "})))
        await asyncio.to_thread(go_on.wait, 60)
        await response.write(framed(chunk({"content": "after"}, "stop")) + framed("[DONE]"))
        return response

    async def talk(client, end):
        response = await client.post("/v1/chat/completions", json=CHAT | {"stream": True})
        assert b"before" in await response.content.readuntil(b"\n\n")
        await end(how)
        go_on.set()
        return (await response.content.read()).decode()

    upstream.handler = in_two_parts
    rest = serve(talk)
    outcome = [*state.history.records()][-1].event["outcome"]
    if how in ENDINGS:
        assert ENDINGS[how][1] in json.loads(rest.removeprefix("data: "))["error"]["message"]
        assert outcome == "refused"
    else:
        assert ("after" in rest, rest.endswith("[DONE]\n\n"), outcome) == (True, True, "answered")


@pytest.mark.parametrize(
    ("how", "route", "body"),
    [
        ("revoked", "/v1/chat/completions", CHAT),
        ("removed", "/v2/models/credit/infer", ROW),
        ("blocked", "/v1/chat/completions", CHAT | {"stream": True}),
    ],
)
def test_a_call_to_a_silent_upstream_is_cut_off(serve, upstream, state, how, route, body):
    began = threading.Event()

    async def silent(request):
        began.set()
        await asyncio.Event().wait()

    async def talk(client, end):
        asked = asyncio.create_task(client.post(route, json=body))
        assert await asyncio.to_thread(began.wait, 30)
        await end(how)
        response = await asked
        assert await asyncio.to_thread(upstream.hung_up.wait, 30)
        return response.status, await response.text()

    upstream.handler = silent
    status, text = serve(talk)
    assert (status, ENDINGS[how][1] in text) == (ENDINGS[how][0], True)
    assert [*state.history.records()][-1].event["outcome"] == "refused"
