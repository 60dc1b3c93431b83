"""What an app sends through the official clients, what the upstream gets, and what comes back."""

import asyncio
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from aiohttp import web

from testbed.upstream import Turn, begin_stream, chat, chunk, framed, last_text

# The client marks plain completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

GRETA = "I'm Greta Lindqvist, write to greta@example.org about Greta Lindqvist's order"
CARD, OTHER_CARD = "4111 1111 1111 1111", "5555555555554444"


def sent(upstream, at=-1):
    return last_text(upstream.received[at].body)


def ask(front, route, text, stream):
    """The text and the tool's arguments, as each client gathers them."""
    client, messages = front.openai(), [{"role": "user", "content": text}]
    if route == "completions":
        reply = client.completions.create(model="chat", prompt=text, stream=stream)
        return "".join(part.choices[0].text for part in (reply if stream else [reply])), None
    if route == "chat":
        if stream:
            with client.chat.completions.stream(model="chat", messages=messages) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = front.say(text).choices[0].message
        return message.content, message.tool_calls and json.loads(message.tool_calls[0].function.arguments)
    if route == "responses":
        if stream:
            with client.responses.stream(model="chat", input=text) as events:
                deltas = "".join(event.delta for event in events if event.type.endswith(".delta"))
                reply = events.get_final_response()
        else:
            reply = client.responses.create(model="chat", input=text)
        arguments = getattr(reply.output[-1], "arguments", "")
        assert not stream or deltas == reply.output_text + arguments
        return reply.output_text, json.loads(arguments or "null")
    if stream:
        with front.anthropic().messages.stream(model="claude", max_tokens=99, messages=messages) as events:
            reply = events.get_final_message()
    else:
        reply = front.anthropic().messages.create(model="claude", max_tokens=99, messages=messages)
    return reply.content[0].text, getattr(reply.content[-1], "input", None)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "completions", "responses", "messages"])
def test_a_name_stays_home_and_the_reply_reads_as_if_it_had_not(front, upstream, route, stream):
    assert ask(front, route, GRETA, stream) == (GRETA, None)
    assert re.fullmatch(r"I'm (\[NAME_\d{8}\]), write to \[EMAIL_\d{8}\] about \1's order", sent(upstream))


@pytest.mark.parametrize(
    ("text", "upstreams"),
    [
        ("hello, this is omar haddad", r"hello, this is \[NAME_\d+\]"),
        (
            "👩‍👩‍👧 cafe\u0301 e\u0301\u0301, I met Greta Lindqvist 🎉",
            r"👩‍👩‍👧 cafe\u0301 e\u0301\u0301, I met \[NAME_\d+\] 🎉",
        ),
        ('print("to:\\ngreta@example.org")', r'print\("to:\\n\[EMAIL_\d+\]"\)'),
    ],
)
def test_the_right_characters_are_replaced(front, upstream, text, upstreams):
    assert front.say(text).choices[0].message.content == text
    assert re.fullmatch(upstreams, sent(upstream))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
def test_a_value_with_line_breaks_leaves_arguments_valid(front, upstream, route, stream):
    upstream.script = lambda body: Turn(last_text(body), json.dumps({"to": last_text(body)}), step=2)
    text = "The secret is -----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSj\n-----END PRIVATE KEY-----, says greta@example.org"
    assert ask(front, route, text, stream) == (text, {"to": text})
    assert not re.search("MIIE|greta", sent(upstream))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
def test_a_value_with_a_quote_leaves_arguments_valid(front, upstream, route, stream):
    upstream.script = lambda body: Turn(last_text(body), json.dumps({"to": last_text(body)}), step=1)
    assert ask(front, route, 'The "Blue" Heron', stream) == ('The "Blue" Heron', {"to": 'The "Blue" Heron'})
    assert re.fullmatch(r"\[TITLE_\d{8}\]", sent(upstream))


def test_a_placeholder_in_a_tools_name_has_no_brackets_and_is_restored(front, upstream):
    upstream.script = lambda body: Turn(body["tools"][0]["function"]["name"])
    reply = front.say("hi", "strict", tools=[{"type": "function", "function": {"name": "cancel-ORD-7"}}])
    assert re.fullmatch(r"cancel-ORDER_\d{8}", upstream.received[0].body["tools"][0]["function"]["name"])
    assert reply.choices[0].message.content == "cancel-ORD-7"


def test_reasoning_ends_before_the_answer_begins(front, upstream):
    upstream.script = lambda body: Turn("so", thinking="it is 12", step=9)
    deltas = [event.choices[0].delta.to_dict() for event in front.say("hi", stream=True)]
    assert deltas[1:4] == [{"reasoning_content": "it is "}, {"reasoning_content": "12"}, {"content": "so"}]


@pytest.mark.parametrize("stream", [False, True])
def test_structured_output_is_valid(front, upstream, stream):
    upstream.script = lambda body: Turn(json.dumps({"title": last_text(body)}))
    reply = front.say('The "Blue" Heron', stream=stream, response_format={"type": "json_object"})
    text = (
        "".join(c.choices[0].delta.content or "" for c in reply)
        if stream
        else reply.choices[0].message.content
    )
    assert json.loads(text) == {"title": 'The "Blue" Heron'}
    assert re.fullmatch(r"\[TITLE_\d{8}\]", sent(upstream))


def test_a_stream_may_be_split_at_every_byte(front, upstream):
    async def trickle(request):
        body, response = upstream.received[-1].body, await begin_stream(request)
        data = b"".join(map(framed, chat(Turn(last_text(body), step=7), body)[1])).replace(b"\n", b"\r\n")
        for at in range(len(data)):
            await response.write(data[at : at + 1])
            await asyncio.sleep(0.0001)
        return response

    upstream.handler = trickle
    assert ask(front, "chat", "🎉 for greta@example.org é", True)[0] == "🎉 for greta@example.org é"


def test_only_what_could_begin_a_placeholder_is_held_back(front, upstream):
    seen = threading.Semaphore(0)

    async def in_step(request):
        placeholder, response = sent(upstream), await begin_stream(request)
        for piece in "hello", " there " + placeholder[:3], placeholder[3:9], placeholder[9:] + " now":
            await response.write(framed(chunk({"content": piece})))
            assert await asyncio.to_thread(seen.acquire, timeout=20)
        await response.write(framed(chunk({}, "stop")))
        return response

    upstream.handler, pieces = in_step, []
    for event in front.say("greta@example.org", stream=True):
        pieces.append(event.choices[0].delta.content)
        seen.release()
    assert pieces == ["hello", " there ", "", "greta@example.org now", None]


def test_two_users_at_once_get_only_their_own_values(front, upstream):
    both = threading.Barrier(2)

    async def mixing(request):
        await asyncio.to_thread(both.wait, 60)
        return web.json_response(chat(Turn(f"{sent(upstream, 0)} {sent(upstream, 1)}"), {})[0])

    upstream.handler = mixing
    with ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(front.say, f"I am {name}", user=user)
            for user, name in (("ana", "Greta Lindqvist"), ("bo", "Omar Haddad"))
        ]
    anas, bos = (call.result().choices[0].message.content for call in calls)
    assert ("Greta" in anas, "Omar" in anas, "Greta" in bos, "Omar" in bos) == (True, False, False, True)


def test_a_placeholder_from_another_call_comes_back_as_typed(front, upstream):
    front.say("greta@example.org", user="bo")
    front.say("greta@example.org")
    bos, anas = sent(upstream, 0), sent(upstream, 1)
    assert bos != anas
    for text in f"Who are {bos} and {anas}?", f"Is {bos} greta@example.org, or the token kqzwp@xhtmvba.org?":
        assert front.say(text).choices[0].message.content == text


def test_placeholders_and_receipts_hold_on_another_gateway(front, front_of, upstream, tmp_path):
    first = front.openai().responses.create(model="chat", input="greta@example.org")
    policy = tmp_path / "louver.yaml"
    policy.write_text(
        f"models: {{m: {{api: openai, url: '{upstream.url}'}}}}\ndetection: {{ner: none}}\n"
        "roles: {app: {models: m}}\nusers: {ana: {roles: app, api_key: key-ana}}"
    )
    (tmp_path / ".louver").symlink_to(front.state)
    with front_of(policy) as other:
        other.openai().responses.create(model="m", input="greta@example.org", previous_response_id=first.id)
    assert sent(upstream, 0) == sent(upstream, 1)
    assert upstream.received[1].body["previous_response_id"] == "resp_1"


def test_each_kind_gets_its_own_action(front, upstream):
    reply = front.say("Ada Lovelace, ORD-77, greta@example.org, +44 20 7946 0958", "strict")
    assert re.fullmatch(r"Ada Lovelace, \[ORDER_\d{8}\], REDACTED_EMAIL, \+44 20 7946 0958", sent(upstream))
    assert reply.choices[0].message.content == "Ada Lovelace, ORD-77, REDACTED_EMAIL, +44 20 7946 0958"
    with pytest.raises(openai.PermissionDeniedError, match='kind "card"') as raised:
        front.say(f"Pay with {CARD}", "strict")
    assert "4111" not in raised.value.response.text
    assert len(upstream.received) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
def test_a_secret_that_the_caller_did_not_send_is_redacted(front, upstream, route, stream):
    key = "AKIA" + "QWERTYUIOPASDFGH"
    arguments = f'{{"card": {OTHER_CARD}, "note": "a\\n\\u0035{OTHER_CARD[1:]}"}}'
    upstream.script = lambda body: Turn(
        f"{CARD.replace(' ', '-')}, {OTHER_CARD}, SSN 536-22-8471 and {key}", arguments
    )
    assert ask(front, route, f"Mine is {CARD}", stream) == (
        "4111-1111-1111-1111, REDACTED_CARD, SSN REDACTED_NATIONAL_ID and REDACTED_CREDENTIAL",
        {"card": "REDACTED_CARD", "note": "a\nREDACTED_CARD"},
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("said", "shown", "spelled"),
    [
        ("room 1234 is free", "room 1234 is free", "room 1234 is free"),
        (f"so {OTHER_CARD}", "so REDACTED_CARD", "so "),
        ("so purple-otter-7731!", "so REDACTED_CANARY!", "so "),
    ],
)
def test_logprobs_do_not_spell_what_was_redacted(front, upstream, stream, said, shown, spelled):
    upstream.script = lambda body: Turn(said)
    reply = front.say("go on", logprobs=True, stream=stream)
    choices = [part.choices[0] for part in (reply if stream else [reply])]
    tokens = "".join(
        token.token for choice in choices if choice.logprobs for token in choice.logprobs.content
    )
    assert "".join((choice.delta if stream else choice.message).content or "" for choice in choices) == shown
    assert tokens == (spelled if stream or said == shown else "")


@pytest.mark.parametrize("stream", [False, True])
def test_signed_thinking_goes_back_as_it_came(front, upstream, stream):
    upstream.script = lambda body: Turn("Done", thinking=f"{last_text(body)} may know Omar Haddad")
    messages = [{"role": "user", "content": "greta@example.org"}]
    call = {"model": "claude", "max_tokens": 99, "messages": messages}
    if stream:
        with front.anthropic().messages.stream(**call) as events:
            reply = events.get_final_message()
    else:
        reply = front.anthropic().messages.create(**call)
    assert reply.content[0].thinking == "greta@example.org may know Omar Haddad"
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": "Go on"}]
    front.anthropic().messages.create(**call)
    front.anthropic("bo").messages.create(**call)
    anas, bos = (one.body["messages"][1]["content"][0] for one in upstream.received[1:])
    assert anas == {
        "type": "thinking",
        "thinking": f"{sent(upstream, 0)} may know Omar Haddad",
        "signature": "c2lnbmVk",
    }
    assert not re.search("greta|Omar", bos["thinking"])


def test_stored_state_is_its_own_users(front, upstream):
    upstream.script = lambda body: Turn("ok")
    echo = {
        "metadata": {"id": "resp_bo", "previous_response_id": "resp_bo"},
        "tools": [{"type": "x", "id": "resp_bo"}],
    }
    first = front.openai().responses.create(model="chat", input="hi", **echo)
    assert "resp_bo_" not in first.to_json(warnings=False)
    reference = {"type": "item_reference", "id": first.output[0].id}
    front.openai().responses.create(model="chat", input=[reference], previous_response_id=first.id)
    assert upstream.received[1].body == {
        "model": "theirs",
        "previous_response_id": "resp_1",
        "input": [reference | {"id": "msg_1"}],
    }
    for user, fields in [
        ("bo", {"previous_response_id": first.id}),
        ("bo", {"input": [reference]}),
        ("ana", {"previous_response_id": "resp_1"}),
        ("ana", {"input": [{"id": "msg_1"}]}),
        ("ana", {"conversation": {"id": "conv_1"}}),
        ("ana", {"prompt": {"id": "pmpt_1"}}),
        ("ana", {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        (
            "ana",
            {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["file-1"]}}]},
        ),
        ("ana", {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file-1"}]}]}),
    ]:
        status, text = front.post("responses", {"model": "vision", "input": "hi", **fields}, user)
        assert (status, "stored upstream" in text) == (403, True)
    front.post("responses", {"model": "chat", "input": [{"type": "reasoning", "id": "rs_1", "summary": []}]})
    assert [one.body["input"] for one in upstream.received[2:]] == [[{"type": "reasoning", "summary": []}]]


def test_a_request_with_nothing_to_hide_arrives_as_it_was_sent(front, upstream):
    schema = {
        "type": "object",
        "properties": {"city": {"type": "string"}, "file_id": {"type": "integer", "maximum": 2**53 - 1}},
    }
    call = {
        "id": "call_9Xk2PqLm4ZtRw8VbN3yHs6Dj",
        "type": "function",
        "function": {"name": "get_weather", "arguments": '{ "days":3 }'},
    }
    body = {
        "messages": [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {
                "role": "tool",
                "tool_call_id": call["id"],
                "content": [{"type": "text", "text": "It is sunny."}],
            },
        ],
        "tools": [
            {"type": "function", "function": {"name": "get_weather", "parameters": schema, "strict": True}},
            {"type": "text_editor_20250728"},
        ],
        "seed": 1234567890,
        "temperature": 0.7,
        "reasoning_effort": "max",
        "logit_bias": {"50256": -100},
        "mirostat_tau": 5,
    }
    assert (
        front.post(
            "chat/completions", {"model": "chat", **body}, Cookie="a=b", **{"OpenAI-Organization": "x"}
        )[0]
        == 200
    )
    [received] = upstream.received
    assert received.body == {"model": "theirs", **body}
    assert received.headers["Authorization"] == "Bearer upstream-key-123"
    assert set(received.headers) == {
        "Host",
        "Accept",
        "Accept-Encoding",
        "Authorization",
        "Content-Length",
        "Content-Type",
        "User-Agent",
    }


def test_the_other_routes(front, upstream):
    vectors = front.openai().embeddings.create(
        model="chat", input=["greta@example.org"], encoding_format="float"
    )
    assert (vectors.model, vectors.data[0].embedding) == ("chat", [0.25, -0.4111111111111111])
    betas = ["interleaved-thinking-2025-05-14", "greta@example.org"]
    messages = [{"role": "user", "content": "greta@example.org"}]
    assert (
        front.anthropic()
        .beta.messages.count_tokens(model="claude", messages=messages, betas=betas)
        .input_tokens
        == 10
    )
    headers = upstream.received[1].headers
    assert (headers["x-api-key"], headers["anthropic-beta"].split(",")[0]) == ("upstream-key-123", betas[0])
    assert "greta" not in repr(upstream.received)
    assert [model.id for model in front.openai("cy").models.list()] == ["chat"]
    assert [model.id for model in front.anthropic("cy").models.list()] == ["chat"]
    assert front.openai().models.retrieve("claude").id == "claude"


def test_a_later_turn_scans_only_its_new_text(front, upstream):
    def scanned_by(user):
        before = front.metrics()
        front.openai(user).chat.completions.create(model="chat", messages=messages)
        counts = [
            float(re.search(r"\nlouver_model_scanned_characters_total (.*)", m)[1])
            for m in (before, front.metrics())
        ]
        return counts[1] - counts[0]

    messages = [{"role": "user", "content": f"Turn {n:02} is from greta@example.org"} for n in range(49)]
    whole = scanned_by("ana")
    assert scanned_by("bo") == whole == 49 * 33
    messages.append({"role": "user", "content": "And one more."})
    assert scanned_by("ana") == len("And one more.")
    assert upstream.received[2].body["messages"][:49] == upstream.received[0].body["messages"]


def test_a_time_zone_stays_one_though_its_town_is_replaced(front, upstream):
    place = {"type": "approximate", "approximate": {"city": "Berlin", "timezone": "Europe/Berlin"}}
    messages = [{"role": "user", "content": "I live in Berlin"}]
    front.openai().chat.completions.create(
        model="chat", messages=messages, web_search_options={"user_location": place}
    )
    got = upstream.received[-1].body["web_search_options"]["user_location"]["approximate"]
    assert (got["city"][:6], got["timezone"]) == ("PLACE_", "Europe/Berlin")
