"""Bad requests, limits and failing upstreams, as each API's client meets them."""

import asyncio
import json
import socket
import threading

import anthropic
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from louver.detection import Detector
from louver.errors import STATE_FAILED, Fault
from louver.http.server import create_app
from louver.pipeline import Gateway
from testbed.upstream import Turn, begin_stream, chunk, framed

# The client marks plain completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HI = [{"role": "user", "content": "hi"}]
PICTURE = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="


def parts(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("chat/completions", b"{", 400, "must be a JSON object"),
        ("chat/completions", b'{"a": "\\ud83d"}', 400, "half of a surrogate pair"),
        ("chat/completions", b"[]", 400, "must be a JSON object"),
        ("chat/completions", b'{"model": "\xff"}', 400, "must be a JSON object"),
        ("chat/completions", b'{"a":' + b"[" * 100_000, 400, "nested too deeply"),
        ("chat/completions", {"a": json.loads("[" * 300 + "]" * 300)}, 400, "nested deeper"),
        ("chat/completions", {"model": "private"}, 403, "names no model that this role may call"),
        ("chat/completions", {"model": "absent"}, 403, "names no model that this role may call"),
        ("chat/completions", {"model": ["chat"]}, 403, "names no model that this role may call"),
        ("chat/completions", {"model": "claude"}, 400, "speaks the anthropic API"),
        ("chat/completions", {"models": ["private"]}, 400, "only the policy chooses"),
        ("chat/completions", {"max_tokens": "9"}, 400, "whole number"),
        ("chat/completions", {"max_tokens": 100_000, "n": 128}, 403, "over the limit of 1,000,000"),
        (
            "chat/completions",
            parts({"type": "image_url", "image_url": {"url": "https://a.example/b.png"}}),
            403,
            "no images",
        ),
        ("chat/completions", parts({"type": "file", "file": {"file_data": "JVBERi0="}}), 403, "no images"),
        (
            "chat/completions",
            {"messages": [{"role": "user", "content": "", "images": ["iVBORw0K"]}]},
            403,
            "no images",
        ),
        ("chat/completions", {"unknown": [PICTURE]}, 403, "no images"),
        (
            "messages",
            parts({"type": "document", "source": {"type": "url", "url": "https://a.example/b.pdf"}}),
            403,
            "no images",
        ),
        (
            "messages",
            parts({"type": "tool_result", "content": [{"type": "image", "source": {}}]}),
            403,
            "no images",
        ),
        (
            "responses",
            {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": PICTURE}]}]},
            403,
            "no images",
        ),
        ("responses", {"background": True}, 400, "must end with its connection"),
        ("embeddings", {"model": "vision", "input": [[9906, 1917]]}, 403, "token ids"),
        ("completions", {"prompt": ["text", 9906]}, 403, "token ids"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_refused_goes_nowhere(front, upstream, route, body, status, message):
    model = "claude" if route == "messages" else "chat"
    got, text = front.post(route, body if isinstance(body, bytes) else {"model": model, **body})
    assert (got, upstream.received) == (status, [])
    assert message in json.loads(text)["error"]["message"]
    assert json.loads(text).get("type") == ("error" if route == "messages" else None)


def test_a_wrong_key_or_role(front, upstream):
    with pytest.raises(openai.AuthenticationError):
        front.say("hi", user="nobody")
    with pytest.raises(anthropic.AuthenticationError):
        front.anthropic("nobody").messages.create(model="claude", max_tokens=9, messages=HI)
    for user, role in ("cy", "app"), ("ana", "small"):
        with pytest.raises(openai.PermissionDeniedError):
            front.say("hi", "vision", user, extra_headers={"Louver-Role": role})


def test_passed_attachments_arrive_whole_and_their_names_are_scanned(front, upstream):
    link = {"type": "image_url", "image_url": {"url": "https://pictures.example/Greta_Lindqvist.png"}}
    file = {"type": "file", "file": {"file_data": PICTURE, "filename": "greta@example.org"}}
    upstream.script = lambda body: Turn("ok")
    assert front.post("chat/completions", {"model": "vision", **parts(link, file)})[0] == 200
    got_link, got_file = upstream.received[0].body["messages"][0]["content"]
    assert (got_link, got_file["file"]["file_data"], got_file["file"]["filename"][:6]) == (
        link,
        PICTURE,
        "[EMAIL",
    )


def test_limits_on_size_and_tokens(front, upstream):
    assert front.post("chat/completions", {"model": "chat", "user": "x" * 2000}, "cy")[0] == 413
    with pytest.raises(openai.PermissionDeniedError, match="over the limit of 100"):
        front.say("hi", user="cy", max_tokens=101)
    front.say("hi", user="cy", n=2)
    front.say("hi", user="cy", max_tokens=-1)
    first, second = (one.body for one in upstream.received)
    assert (first["max_completion_tokens"], second["max_tokens"]) == (50, 100)
    with pytest.raises(openai.RateLimitError, match="50 tokens per day") as raised:
        front.say("hi", user="cy")
    assert int(raised.value.response.headers["Retry-After"]) > 3600


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_call_and_frees_its_place(front, upstream, stream):
    began = threading.Event()

    async def endless(request):
        if stream:
            await (await begin_stream(request)).write(framed(chunk({"content": "a"})))
        began.set()
        await asyncio.Event().wait()

    upstream.handler = endless
    body = json.dumps({"model": "chat", "messages": HI, "stream": stream})
    with socket.create_connection(("127.0.0.1", int(front.url.rpartition(":")[2]))) as client:
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nx-api-key: key-di\r\nContent-Length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        assert began.wait(60)
        with pytest.raises(openai.RateLimitError, match="at once"):
            front.say("hi", user="di")
    assert upstream.hung_up.wait(20)
    assert "louver_model_calls_open 0.0" in front.metrics()


@pytest.mark.parametrize(
    ("theirs", "ours", "said"),
    [
        (400, 400, "too long for ... at ..., REDACTED_CARD"),
        (429, 429, "rate limit"),
        (401, 502, "refused the gateway's key"),
        (500, 502, "answered 500"),
        (529, 503, "answered 529"),
        (307, 502, "answered 307"),
    ],
)
def test_an_upstreams_error_has_no_secret_and_is_not_retried(front, upstream, theirs, ours, said):
    async def failing(request):
        message = f"too long for upstream-key-123 at {upstream.url} , 5555555555554444".replace(" ,", ",")
        error = {"message": message, "code": "context_length_exceeded"}
        return web.json_response(
            {"error": error}, status=theirs, headers={"Retry-After": "7", "Location": "/v1/completions"}
        )

    upstream.handler = failing
    with pytest.raises(openai.APIStatusError) as raised:
        front.say("hi")
    error = raised.value
    assert (error.status_code, error.response.headers["Retry-After"], len(upstream.received)) == (
        ours,
        "7",
        1,
    )
    assert said.replace(",", "") in error.body["message"].replace(",", "")
    assert error.code == (None if theirs == 401 else "context_length_exceeded")


def test_a_call_that_may_have_run_is_sent_once(front, upstream):
    async def dropping(request):
        request.transport.abort()
        return web.Response()

    front.say("hi")
    upstream.handler = dropping
    with pytest.raises(openai.InternalServerError, match="broke off"):
        front.openai().with_options(max_retries=2).chat.completions.create(model="chat", messages=HI)
    assert len(upstream.received) == 2


def test_an_upstream_that_is_down_silent_or_garbled(front, upstream):
    async def garbled(request):
        return web.Response(text="<html>upstream-key-123")

    assert front.post("completions", {"model": "down"})[0] == 502
    upstream.handler = lambda request: asyncio.Event().wait()
    assert front.post("completions", {"model": "hasty"})[0] == 504
    upstream.handler = garbled
    status, text = front.post("completions", {"model": "chat"})
    assert (status, "upstream-key" in text) == (502, False)


@pytest.mark.parametrize(
    "ending",
    [b"", b"data: {", b"data: [1]\n\n", framed({"type": "error", "error": {"message": "upstream-key-123"}})],
)
@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
def test_a_broken_stream_ends_in_an_error_without_what_was_held(front, upstream, route, ending):
    text, events = "so 5555 5555 5555 444", []
    first = {
        "chat": chunk({"content": text}),
        "responses": {"type": "response.output_text.delta", "output_index": 0, "delta": text},
        "messages": {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": text},
        },
    }

    async def breaking(request):
        response = await begin_stream(request)
        await response.write(framed(first[route]) + ending)
        return response

    upstream.handler = breaking
    stream = {
        "chat": lambda: front.say("hi", stream=True),
        "responses": lambda: front.openai().responses.create(model="chat", input="hi", stream=True),
        "messages": lambda: front.anthropic().messages.create(
            model="claude", max_tokens=9, messages=HI, stream=True
        ),
    }[route]()
    with pytest.raises((openai.APIError, anthropic.APIError), match="model ") as raised:
        events.extend(event.to_json(warnings=False) for event in stream)
    assert (len(events), '"so "' in events[0], "upstream-key" in str(raised.value)) == (1, True, False)


@pytest.mark.parametrize(("failure", "status"), [("fault", 503), ("bug", 500), ("slow", 504), ("audit", 503)])
def test_nothing_is_sent_if_detection_or_the_audit_log_fails(
    policy_of, state, upstream, monkeypatch, failure, status
):
    released = threading.Event()

    def failing(_, texts, timeout=None):
        if failure == "slow":
            released.wait(30)
        raise ValueError(texts) if failure == "bug" else Fault(STATE_FAILED, "it failed")

    async def call():
        gateway = Gateway(policy, state)
        async with TestClient(TestServer(create_app(gateway))) as client:
            base = str(client.make_url("/v1"))
            async with openai.AsyncOpenAI(base_url=base, api_key="key-ana", max_retries=0) as app:
                with pytest.raises(openai.InternalServerError) as raised:
                    await app.completions.create(model="m", prompt="greta@example.org")
        released.set()
        await gateway.close()
        return raised.value

    policy = policy_of(
        f"models: {{m: {{api: openai, url: '{upstream.url}', timeout: {'200ms' if failure == 'slow' else '1m'}}}}}\n"
        "detection: {ner: none}\nroles: {app: {models: m}}\nusers: {ana: {roles: app, api_key: key-ana}}"
    )
    monkeypatch.setattr(
        *((type(state.audit), "write") if failure == "audit" else (Detector, "find_many")), failing
    )
    error = asyncio.run(call())
    assert (error.status_code, "greta" in error.response.text, upstream.received) == (status, False, [])
