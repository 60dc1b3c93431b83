"""The official clients, the gateway, and llama.cpp serving a real model that never sees the address."""

import json
import re

from testbed.gateway import write_policy
from testbed.llama import llama_server

POLICY = """\
models:
  chat: {api: openai, url: env:URL, api_key: llama-key}
  claude: {api: anthropic, url: env:URL, api_key: llama-key}
roles: {app: {models: [chat, claude]}}
users: {ana: {roles: [app], api_key: key-ana}}
"""


def repeat(address):
    texts = "Repeat: the sky is blue", "the sky is blue", f"Repeat: write to {address} today"
    return [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant", "user"), texts, strict=True)
    ]


def test_a_real_model_copies_a_placeholder_and_the_app_reads_the_address(front_of, tmp_path):
    def copies(address):
        call = {"model": "claude", "messages": repeat(address), "max_tokens": 20}
        with front.anthropic().messages.stream(**call, extra_body={"temperature": 0}) as stream:
            return address in stream.get_final_text()

    # A grammar or a schema that names the address is covered like any text, and leaves the model no choice.
    grammar = {"temperature": 0, "grammar": 'root ::= "write to greta@example.org"'}
    schema = {"type": "object", "properties": {"to": {"const": "greta@example.org"}}, "required": ["to"]}
    form = {
        "type": "json_schema",
        "json_schema": {"name": "s", "schema": schema | {"additionalProperties": False}},
    }
    call = {"model": "chat", "messages": repeat("greta@example.org"), "max_tokens": 60}
    with (
        llama_server(tmp_path, "llama-key") as url,
        front_of(write_policy(tmp_path, POLICY), env={"URL": url}) as front,
    ):
        # Placeholders differ with each state's key, and so small a model does not copy every one.
        assert any(copies(f"greta{number}@example.org") for number in range(10))
        chat = front.openai().chat.completions
        [whole] = chat.create(**call, logprobs=True, extra_body=grammar).choices
        chunks = chat.create(**call, temperature=0, response_format=form, stream=True)
        structured = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        events = front.openai().responses.create(
            model="chat", input="Go on.", stream=True, extra_body=grammar
        )
        responded = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert whole.message.content == responded == "write to greta@example.org"
    assert json.loads(structured) == {"to": "greta@example.org"}
    assert re.fullmatch(r"write to \[EMAIL_\d{8}]", "".join(token.token for token in whole.logprobs.content))
