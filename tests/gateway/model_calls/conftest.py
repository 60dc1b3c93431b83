"""One gateway, with the real detector, in front of an upstream that records what it is sent."""

import json
import socket
import urllib.error
import urllib.request

import anthropic
import openai
import pytest

from testbed.gateway import Served, write_policy
from testbed.upstream import Upstream

POLICY = """\
models:
  chat:
    api: openai
    url: env:URL
    api_key: upstream-key-123
    model: theirs
    canaries: [Purple-Otter-7731]
    kinds: &kinds {title: ['The "Blue" Heron']}
  claude: {api: anthropic, url: env:URL, api_key: upstream-key-123, kinds: *kinds}
  vision: {api: openai, url: env:URL, attachments: pass}
  strict:
    api: openai
    url: env:URL
    prompts: {card: refuse, email: redact, phone: clear}
    allow: [Ada Lovelace]
    kinds: {order: 'ORD-\\d+'}
  hasty: {api: openai, url: env:URL, timeout: 3s}
  down: {api: openai, url: env:DOWN}
  private: {api: openai, url: env:URL}
roles:
  app: {models: [chat, claude, vision, strict, hasty, down]}
  small: {models: [chat], limits: {prompt_size: 2KB, output_tokens: 100, tokens: 50/day, concurrent_calls: 1}}
users:
  ana: {roles: [app, small], api_key: key-ana}
  bo: {roles: [app], api_key: key-bo}
  cy: {roles: [small], api_key: key-cy}
  di: {roles: [small], api_key: key-di}
"""


class Front(Served):
    def openai(self, user="ana"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=f"key-{user}", max_retries=0)

    def anthropic(self, user="ana"):
        return anthropic.Anthropic(base_url=self.url, api_key=f"key-{user}", max_retries=0)

    def say(self, text, model="chat", user="ana", **more):
        messages = [{"role": "user", "content": text}]
        return self.openai(user).chat.completions.create(model=model, messages=messages, **more)

    def post(self, route, body, user="ana", **headers):
        """The status and the text of the answer."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.url}/v1/{route}", data, {"x-api-key": f"key-{user}", **headers}
        )
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self):
        with urllib.request.urlopen(f"{self.url}/metrics") as response:
            return response.read().decode()

    def audit(self):
        return "".join(file.read_text() for file in (self.state / "audit").iterdir())


@pytest.fixture(scope="session")
def recording():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(recording):
    recording.reset()
    return recording


@pytest.fixture(scope="session")
def front(recording, tmp_path_factory):
    # A port that is bound and not listening refuses connections, and nothing else can take it.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"URL": recording.url, "DOWN": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}
        with Front(write_policy(tmp_path_factory.mktemp("models"), POLICY), env=env) as front:
            yield front


@pytest.fixture(scope="session")
def front_of():
    """Starts another gateway, for a policy's path."""
    return Front
