"""A thousand values, in every field that can hold text, reach no upstream, log or metric."""

import json
import random
import re
from itertools import cycle, product

from stdnum import iban, luhn

from testbed.upstream import Turn

FIRST = "Greta Omar Ingrid Mateo Priya Hannah Tobias Leila Carlos Yuki Amara Dmitri Sofia Kwame Elena".split()  # noqa: SIM905
LAST = "Lindqvist Haddad Okafor Fernandez Novak Tanaka Kowalski Brennan Rossi Petrov Sharma Dubois".split()  # noqa: SIM905


class Planter:
    def __init__(self):
        self.planted = []
        self._random = random.Random(5)
        names = [" ".join(pair) for pair in product(FIRST, LAST)]
        self._random.shuffle(names)
        self._names = cycle(names)
        self._makers = cycle(
            (self._email, self.card, self._iban, self._key, self._phone, self._name, self._ip)
        )

    def __call__(self):
        self.planted.append(next(self._makers)())
        return self.planted[-1]

    def number(self):
        self.planted.append(self.card())
        return int(self.planted[-1])

    def card(self):
        digits = "4" + self._digits(14)
        return digits + luhn.calc_check_digit(digits)

    def _digits(self, count):
        return "".join(self._random.choices("123456789", k=count))

    def _email(self):
        return f"user{self._digits(6)}@example.org"

    def _iban(self):
        account = "37040044" + self._digits(10)
        return f"DE{iban.calc_check_digits(f'DE00{account}')}{account}"

    def _key(self):
        return "ghp_" + "".join(self._random.choices("abcdefghijkLMNOPQRSTUV0123456789", k=36))

    def _phone(self):
        return f"+44 20 7946 {self._digits(4)}"

    def _name(self):
        return next(self._names)

    def _ip(self):
        return f"81.2.{self._digits(2)}.{self._digits(2)}"


def bodies(v):
    def prose():
        return f"Please look at {v()} before noon."

    def data():
        return {v(): [v(), {"deep": v(), "n": v.number()}]}

    def text():
        hidden = "".join(f"\\u{ord(character):04x}" for character in v())
        return (
            f'{{"a": "x\\n{v()}", "b": "{hidden}", "c": {v.number()}, "d": {json.dumps(json.dumps(data()))}}}'
        )

    def schema():
        return {
            "type": "object",
            "title": v(),
            "properties": {v(): {"enum": [v()], "default": v(), "const": v.number(), "description": prose()}},
        }

    def shared():
        return {
            "user": v(),
            "metadata": data(),
            "stop": [v()],
            "seed": v.number(),
            v(): v(),
            "unknown": data(),
        }

    call = {"id": v(), "type": "function", "function": {"name": v(), "arguments": text()}}
    yield (
        "chat/completions",
        shared()
        | {
            "messages": [
                {"role": "system", "content": prose(), "name": v()},
                {
                    "role": v(),
                    "content": [{"type": "text", "text": prose()}, {"type": v(), "refusal": prose()}],
                },
                {"role": "assistant", "tool_calls": [call], "reasoning_content": prose()},
                {"role": "tool", "tool_call_id": v(), "content": text()},
            ],
            "tools": [
                {
                    "type": "function",
                    "function": {"name": v(), "description": prose(), "parameters": schema()},
                }
            ],
            "response_format": {"type": "json_schema", "json_schema": {"name": v(), "schema": schema()}},
            "prediction": {"type": "content", "content": prose()},
            "prompt_cache_key": v(),
        },
    )
    yield "completions", shared() | {"prompt": [prose(), text()], "suffix": prose(), "logit_bias": {v(): 1}}
    yield "embeddings", {"input": [prose(), v()], "user": v(), "encoding_format": v()}
    yield (
        "responses",
        shared()
        | {
            "instructions": prose(),
            "input": [
                {"role": "user", "id": v(), "content": [{"type": "input_text", "text": prose()}]},
                {"type": "function_call", "call_id": v(), "name": v(), "arguments": text()},
                {"type": "function_call_output", "call_id": v(), "output": text()},
                {
                    "type": "reasoning",
                    "encrypted_content": v(),
                    "summary": [{"type": "summary_text", "text": prose()}],
                },
            ],
            "tools": [{"type": "mcp", "server_label": v(), "headers": {"X-User": v()}}],
            "text": {"format": {"type": "json_schema", "name": v(), "schema": schema()}},
        },
    )
    blocks = [
        {"type": "thinking", "thinking": prose(), "signature": v()},
        {"type": "redacted_thinking", "data": v()},
        {"type": "tool_use", "id": v(), "name": v(), "input": data()},
        {"type": "tool_result", "tool_use_id": v(), "content": [{"type": "text", "text": text()}]},
        {"type": "document", "title": v(), "source": {"type": "text", "data": prose()}},
    ]
    for route in "messages", "messages/count_tokens":
        yield (
            route,
            shared()
            | {
                "model": "claude",
                "system": [{"type": "text", "text": prose(), "citations": [{"cited_text": prose()}]}],
                "messages": [{"role": "user", "content": blocks}],
                "tools": [
                    {
                        "name": v(),
                        "description": prose(),
                        "input_schema": schema(),
                        "input_examples": [data()],
                    }
                ],
            },
        )


def readable(text):
    return re.sub(r"\\+u00(..)", lambda escape: chr(int(escape[1], 16)), text)


def test_no_planted_value_gets_out(front, upstream):
    upstream.script = lambda body: Turn("ok")
    plant, errors = Planter(), []
    while len(plant.planted) < 1000:
        for route, body in bodies(plant):
            headers = {
                name: plant() for name in ("User-Agent", "X-Note", "anthropic-beta", "anthropic-version")
            }
            assert (
                front.post(f"{route}?note={plant.number()}", {"model": "chat", **body}, **headers)[0] == 200
            )
        errors.append(front.post("completions", {"model": plant()})[1])
        errors.append(front.post("completions", {"model": "strict", "prompt": plant.number()})[1])
    requests = [f"{one.path} {one.headers} {one.raw.decode()}" for one in upstream.received]
    everything = readable("\n".join([*requests, *errors, front.log(), front.audit(), front.metrics()]))
    assert [value for value in (*plant.planted, *FIRST, *LAST) if value in everything] == []
    assert all(isinstance(one.body.get("seed", 0), int) for one in upstream.received)
    assert '"kind":"model_call"' in everything and 'louver_model_values_found_total{kind="iban"' in everything
    assert plant.planted[3] in readable(json.dumps(next(bodies(Planter())))), "the search would find a leak"
