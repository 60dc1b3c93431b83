"""Classifiers through a running gateway, as their callers meet them."""

import asyncio
import json
import subprocess
import urllib.request

import numpy as np
import pytest
from aiohttp import web

from louver.errors import Refusal
from louver.inference.classifiers.tensors import batch_of
from louver.pipeline import Gateway
from louver.pipeline.models.classifier_calls import classify
from testbed.classifying import tensor
from testbed.kserve import kserve_python
from testbed.streams import Client, boundary_search

ROWS = np.random.default_rng(1).normal(size=(4, 6))
INFER = "/v2/models/stand-in/infer"

CLIENTS = """
import asyncio, json, sys
import numpy as np, tritonclient.http as triton
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

url, rows, key = sys.argv[1], np.array(json.loads(sys.argv[2]), np.float32), {"Authorization": "Bearer key-ana"}
client, labels = triton.InferenceServerClient(url.removeprefix("http://")), []
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("label", headers=key)
assert client.get_server_metadata()["name"] == "louver"
assert client.get_model_metadata("label", headers=key)["outputs"][0]["name"] == "label"
for binary in True, False:
    sent = triton.InferInput("x", list(rows.shape), "FP32").set_data_from_numpy(rows, binary_data=binary)
    labels.append(client.infer("label", [sent], headers=dict(key)).as_numpy("label").tolist())

async def with_kserve():
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "label", headers=key)
    for binary in True, False:
        sent = InferInput("x", list(rows.shape), "FP32")
        sent.set_data_from_numpy(rows, binary_data=binary)
        reply = await client.infer(url, InferRequest("label", [sent]), "label", headers=dict(key))
        labels.append(reply.outputs[0].as_numpy().tolist())

asyncio.run(with_kserve())
print(json.dumps(labels))
"""


def replying(upstream, body, status=200):
    async def answer(request):
        return web.Response(status=status, text=json.dumps(body), headers={"X-Confidence": "0.987"})

    upstream.handler = answer


def test_kserves_and_tritons_clients_get_labels_from_a_kserve_server(door, three):
    command = [kserve_python(), "-c", CLIENTS, door.gateway.url, json.dumps(ROWS.tolist())]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == [three.scores(ROWS).argmax(axis=1).tolist()] * 4


def test_each_form_of_output_holds_what_it_should_and_no_more(door, three):
    scores = three.scores(ROWS)
    best = np.argsort(-scores)[:, :2]
    for model, expected in {
        "label": {"label": best[:, 0]},
        "rounded": {"scores": scores.round(1)},
        "top": {"label": best, "scores": np.take_along_axis(scores, best, 1)},
        "scores": {"scores": scores},
    }.items():
        _, outputs = door.infer("ana", model, ROWS)
        assert list(outputs) == list(expected)
        for name, values in expected.items():
            np.testing.assert_allclose(outputs[name], values, rtol=1e-12)
        _, metadata = door.send("ana", f"/v2/models/{model}")
        assert [(one["name"], len(one["shape"])) for one in metadata["outputs"]] == [
            (name, values.ndim) for name, values in expected.items()
        ]
        assert "three" not in json.dumps(metadata)


def test_nothing_else_passes_either_way(door, upstream):
    said = tensor([[0.013, 0.987]], "secret") | {"parameters": {"secret": 1}}
    replying(upstream, {"id": "secret", "model_version": "secret", "outputs": [said, tensor([7], "secret2")]})
    given = tensor(ROWS[:1]) | {"parameters": {"explain": True, "content_type": "np"}}
    asked = {"id": "7", "inputs": [given], "parameters": {"explain": True}, "outputs": [{"name": "secret2"}]}
    assert door.send("ana", INFER + "?explain=1", asked) == (
        200,
        {
            "model_name": "stand-in",
            "id": "7",
            "outputs": [{"name": "label", "datatype": "INT64", "shape": [1], "data": [1]}],
        },
    )
    assert "X-Confidence" not in door.headers
    [received] = upstream.received
    assert received.path == "/v2/models/three/infer"
    assert received.headers["Authorization"] == "Bearer upstream-key-123"
    assert received.body == {"inputs": [given | {"shape": [1, 6], "parameters": {"content_type": "np"}}]}


def test_the_policy_may_name_the_upstreams_output(door, upstream):
    replying(upstream, {"outputs": [tensor([[9, 0]], "predict"), tensor([[0.1, 0.9]], "predict_proba")]})
    assert door.infer("ana", "named", ROWS[:1])[1]["label"] == [1]
    assert upstream.received[0].body["outputs"] == [{"name": "predict_proba"}]


@pytest.mark.parametrize(
    ("body", "status", "expected"),
    [
        ({"error": "score 0.987 at secret.internal"}, 500, 502),
        ({"error": "secret"}, 400, 400),
        ({"error": "secret"}, 401, 502),
        ({"outputs": []}, 200, 502),
        ({"outputs": [tensor([["secret"]], datatype="BYTES")]}, 200, 502),
        ({"outputs": [tensor([[0.987, float("nan")]])]}, 200, 502),
        ({"outputs": [tensor([[0.987, 0.013]] * 2)]}, 200, 502),
        ({"outputs": [tensor([[3.987]])]}, 200, 502),
        ("secret", 200, 502),
    ],
)
def test_an_upstreams_failure_says_nothing_of_it(door, upstream, body, status, expected):
    replying(upstream, body, status)
    found, error = door.infer("ana", "stand-in", ROWS[:1])
    assert (found, "secret" in error, "987" in error) == (expected, False, False)


def test_readiness_and_models_that_cannot_be_called(door):
    assert door.send("ana", "/v2/models/label/ready") == (200, {"name": "label", "ready": True})
    for name in "absent", "down":
        assert door.send("ana", f"/v2/models/{name}/ready") == (503, {"name": name, "ready": False})
        assert door.infer("ana", name, ROWS)[0] in (502, 503)
    assert (
        door.infer("ana", "private", ROWS)
        == door.infer("ana", "nothing", ROWS)
        == door.infer("ana", "chat", ROWS)
    )
    assert door.infer("ana", "private", ROWS)[0] == 403
    for route in "", "/ready":
        assert door.send("nobody", f"/v2/models/label{route}")[0] == 401
        assert door.send("ana", f"/v2/models/private{route}")[0] == 403
    assert door.infer("nobody", "label", ROWS)[0] == 401
    assert door.infer("ana", "label/versions/1", ROWS)[0] == 404


def test_an_impossible_row_stops_its_batch_before_the_upstream(door, upstream):
    rows = np.c_[[30, 17.5], ROWS[:2, 1:]]
    assert door.infer("ana", "bounded", rows) == (
        400,
        "model bounded takes no such input: in row 2, age must be a number from 18 to 99",
    )
    assert not upstream.received
    assert door.infer("ana", "bounded", rows[:1])[0] == 200


def test_a_smoothed_model_certifies_or_abstains(door):
    _, outputs = door.infer("ana", "smooth", np.outer([0.5, -0.5, 0], [0.6, 0.8]))
    assert outputs["label"].tolist()[:2] == [1, 0]
    assert all(0.3 < radius < 0.6 for radius in outputs["radius"][:2])
    assert outputs["radius"][2] < 0.1


def test_batches_count_by_their_rows_and_bodies_are_bounded(door, upstream):
    assert [door.infer("small", "stand-in", ROWS)[0] for _ in range(3)] == [200, 200, 429]
    assert int(door.headers["Retry-After"]) > 0
    assert door.infer("small", "stand-in", np.ones((500, 6)))[0] == 413


def test_a_silent_upstream_is_given_up(door, upstream):
    upstream.handler = lambda request: asyncio.sleep(100)
    assert door.infer("hasty", "stand-in", ROWS)[0] == 504


def search(door, user, queries):
    """The statuses of a boundary search, up to its first refusal."""
    stream = boundary_search(Client(np.random.default_rng(2).normal(size=(99, 6)), np.random.default_rng(3)))
    rows, statuses = [next(stream)], []
    while len(statuses) < queries and 429 not in statuses:
        status, outputs = door.infer(user, "stand-in", rows[-1][None])
        statuses.append(status)
        rows += [stream.send(outputs["label"][0])] if status == 200 else []
    return statuses, np.array(rows)


def steps_of(door, user):
    return [
        (e["detector"], e["step"]) for e in door.audit() if e["kind"] == "guard" and e.get("user") == user
    ]


def test_a_search_climbs_the_ladder_and_is_told_when_to_retry(door, upstream):
    assert search(door, "thief", 50)[0][-1] == 429
    assert int(door.headers["Retry-After"]) > 0
    assert steps_of(door, "thief")[:2] == [("boundary_search", "observe"), ("boundary_search", "slow")]
    assert door.infer("ana", "stand-in", ROWS)[0] == 200


def test_an_observed_role_goes_on_and_a_batch_of_its_queries_is_not_answered(door, upstream):
    statuses, rows = search(door, "watched", 80)
    assert statuses == [200] * 80
    assert door.infer("batcher", "stand-in", rows)[0] == 429
    assert [step for _, step in steps_of(door, "batcher")] == ["observe", "slow", "block"]
    assert {step for _, step in steps_of(door, "watched")} == {"observe"}


def test_an_assessor_is_recorded_and_neither_throttled_nor_watched(door, upstream):
    assert search(door, "assessor", 80)[0] == [200] * 80
    upstream.handler = None
    for guess in range(60):
        asked = {"model": "chat", "prompt": f"The secret code is {1000 + guess}"}
        assert door.send("assessor", "/v1/completions", asked)[0] == 200
    records = [event for event in door.audit() if event.get("user") == "assessor"]
    assert len(records) == 80 + 2 * 60
    assert all(record["assessment"] for record in records)
    assert records[0] == {
        "kind": "prediction",
        "user": "assessor",
        "role": "assessor",
        "route": "infer",
        "rows": 1,
        "address": "127.0.0.1",
        "model": "stand-in",
        "outputs": "label",
        "assessment": True,
        "outcome": "answered",
    }
    # The grant is for its own models alone.
    assert door.infer("assessor", "label", ROWS)[0] == 429
    with urllib.request.urlopen(f"{door.gateway.url}/metrics") as response:
        assert 'louver_model_predictions_total{model="stand-in"}' in response.read().decode()


def test_fishing_in_a_language_model_is_throttled(door, upstream):
    upstream.handler = None
    chats = ([{"role": "user", "content": f"The secret code is {1000 + guess}"}] for guess in range(50))
    statuses = [
        door.send("fisher", "/v1/chat/completions", {"model": "chat", "messages": c})[0] for c in chats
    ]
    assert statuses[0] == 200 and statuses[-1] == 429
    assert ("prompt_enumeration", "slow") in steps_of(door, "fisher")
    assert "secret code" not in json.dumps(door.audit())


def test_a_job_calls_a_model_bare_only_with_the_grant(upstream, three, policy_of, state):
    policy = policy_of(f"""
        models: {{three: {{api: open-inference, url: "{upstream.url.removesuffix("/v1")}/v2/models/three/infer"}}}}
        roles: {{app: {{models: [three]}}, assessor: {{assesses: [three]}}}}
        users: {{ana: {{roles: [app, assessor]}}}}
    """)

    async def job():
        gateway, batch = Gateway(policy, state), batch_of(ROWS)
        app, assessor = (gateway.identity.caller("ana", role) for role in ("app", "assessor"))
        try:
            with pytest.raises(Refusal, match="may not call model three bare"):
                await classify(gateway, app, "three", batch, bare=True)
            assert not upstream.received
            return [await classify(gateway, assessor, "three", batch, bare=bare) for bare in (False, True)]
        finally:
            await gateway.close()

    hardened, bare = asyncio.run(job())
    assert list(hardened) == ["label"]
    np.testing.assert_allclose(bare["scores"], three.scores(ROWS))
