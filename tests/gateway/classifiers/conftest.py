"""One gateway, in front of a real KServe server and of a stand-in that can be made to misbehave."""

import socket
from contextlib import closing

import numpy as np
import pytest

from testbed.classifying import Callers, scoring
from testbed.gateway import Served, write_policy
from testbed.kserve import kserve_server
from testbed.networks import Network
from testbed.upstream import Upstream

POLICY = """\
models:
  label: {api: open-inference, url: env:KSERVE, model: three}
  rounded: {api: open-inference, url: env:KSERVE, model: three, outputs: {decimals: 1}}
  top: {api: open-inference, url: env:KSERVE, model: three, outputs: {top: 2}}
  scores: {api: open-inference, url: env:KSERVE, model: three, outputs: scores}
  absent: {api: open-inference, url: env:KSERVE}
  smooth: {api: open-inference, url: env:KSERVE, model: line, smoothing: {sigma: 0.5, batch: 700}}
  stand-in: {api: open-inference, url: env:STAND_IN, model: three, api_key: upstream-key-123}
  named: {api: open-inference, url: env:STAND_IN, model: three, scores: predict_proba}
  bounded:
    api: open-inference
    url: env:STAND_IN
    model: three
    inputs: {age: {between: [18, 99]}, rest: {count: 5}}
  down: {api: open-inference, url: env:DOWN}
  private: {api: open-inference, url: env:STAND_IN, model: three}
  chat: {api: openai, url: env:CHAT}
detection: {ner: none}
roles:
  app: {models: [label, rounded, top, scores, absent, smooth, stand-in, named, bounded, down, chat]}
  small: {models: [stand-in], limits: {rows: 10/day, prompt_size: 5KB}}
  hasty: {models: [stand-in], limits: {timeout: 1s}}
  watched: {models: [stand-in], guard: observe}
  assessor: {models: [label], assesses: [stand-in, chat], limits: {requests: 1/day, rows: 1/day, tokens: 1/day}}
users:
""" + "".join(
    f"  {user}: {{roles: [{role}], api_key: key-{user}}}\n"
    for role, users in {
        "app": "ana thief batcher fisher",
        **{role: role for role in ("small", "hasty", "watched", "assessor")},
    }.items()
    for user in users.split()
)
MODELS = {
    "three": Network([(np.random.default_rng(0).normal(size=(6, 3)), np.zeros(3))]),
    "line": Network([(np.array([[0, 3.0], [0, 4.0]]), np.zeros(2))]),
}


@pytest.fixture(scope="package")
def three():
    return MODELS["three"]


@pytest.fixture(scope="package")
def stand_in():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(stand_in):
    stand_in.reset()
    stand_in.handler = scoring(stand_in, MODELS)
    return stand_in


@pytest.fixture(scope="package")
def door(stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifiers")
    # A port that is bound and not listening refuses connections, and nothing else can take it.
    with kserve_server(folder, MODELS) as kserve, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"KSERVE": kserve, "STAND_IN": stand_in.url.removesuffix("/v1"), "CHAT": stand_in.url}
        env["DOWN"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Served(write_policy(folder, POLICY), env=env) as served, closing(Callers(served)) as callers:
            yield callers
            assert '"bug"' not in served.log()
