"""A model as users meet it: the commands, its file, CSV files to predict from, ONNX and the worker."""

import asyncio
import io
import json
import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner
from msgspec.structs import replace

from louver.cli import main
from louver.errors import Refusal
from louver.statistics.examples.features import numbers_of
from louver.training.encoding import Category, Encoding, Number
from louver.training.exporting import to_onnx
from louver.training.files import read_columns
from louver.training.layers import starting
from louver.training.model import load
from louver.worker.server import create_app
from testbed.cloud import Direct
from testbed.gateway import louver, write_policy
from testbed.learning import borrowers, policy_for, source_of

SAMPLE = Path(__file__).with_name("format_1.json")
ROWS = "age,income,job\n30,70000,pilot\n60,41000.5,clerk\n45,,astronaut\n"
CHANCES = [0.99985, 0.000707, 0.066161]
LABELS = "repaid\nlost\nlost\n"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_train_then_predict_and_export(tmp_path):
    policy = policy_for(
        source_of(tmp_path, borrowers(4000).rename(columns={"age": "age, years"})), epsilon=10, queries=10
    )
    write_policy(tmp_path, json.dumps(policy))
    unseen = borrowers(500, seed=1).rename(columns={"age": "age, years"})
    unseen.drop(columns=["id", "outcome"]).to_csv(tmp_path / "new.csv", index=False)
    assert run("state", "create", "--policy", tmp_path / "louver.yaml").exit_code == 0
    train = ("train", "logistic", "loans", "--target", "outcome", "--spend", "6", "--out", "model")
    train += ("--features", 'income, "age, years",job')
    done = louver(*train, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert "Spent:    6 of budget research" in done.stderr
    model = tmp_path / "model"
    labels = run("predict", model, tmp_path / "new.csv").stdout.splitlines()
    assert np.mean(labels == unseen.outcome) > 0.82
    assert json.loads(run("train", "card", model, "--format", "json").stdout)["privacy"]["epsilon"] < 10
    assert run("train", "export", model, "--out", tmp_path / "model.onnx").exit_code == 0
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)

    before, again = model.read_bytes(), louver(*train, cwd=tmp_path)
    assert (again.returncode, model.read_bytes()) == (1, before)
    assert "A spend of up to 4 is left" in again.stderr
    assert not list(tmp_path.glob(".louver-*"))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--out missing/model", 1, "cannot write missing/model"),
        ("--out precious.csv", 1, "exists and is no model"),
        ("--out model.onnx", 2, "louver train export"),
        ("--out m --hidden 0", 2, "--hidden: Expected int >= 1"),
        ("--out m --hidden wide", 2, "--hidden"),
        ("--out m --l2 nan", 2, "--l2"),
        ("--out m --features ,", 2, "lists nothing"),
        ("--out m --epochs 5000 --batches 5000", 2, "at most 10,000"),
        ("--out m --trades 1 --pca 2", 2, "cannot follow PCA"),
        ("--out m --trades 1 --regression", 2, "hardens a classifier"),
    ],
)
def test_wrong_options_are_found_before_the_policy_is_even_read(
    tmp_path, monkeypatch, options, status, message
):
    monkeypatch.chdir(tmp_path)
    Path("precious.csv").write_text(ROWS)
    result = run("train", "network", "loans", "--target", "outcome", *options.split())
    assert (result.exit_code, message in result.stderr) == (status, True), result.stderr
    assert Path("precious.csv").read_text() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n"),
        "Applicants\n\nJOB;Note;Income;Age\nPilot. ;x;70.000,00;30\nclerk;;41.000,50;60\n\nastronaut;;n/a;45\n;;;\n",
        'age,income,job\n30.0,"70,000",pilot\n060,4.10005e4,clerk\n45,?,\n',
        "age,income,job,seen\n30,70000,pilot,01/02/2024\n60,41000.5,clerk,\n,,,\n45,,,\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "rows.csv").write_bytes(text.encode())
    result = run("predict", SAMPLE, tmp_path / "rows.csv", "--scores")
    found = [line.split("\t") for line in result.stdout.splitlines()]
    assert [line[0] for line in found] == LABELS.split()
    assert [float(line[2]) for line in found] == pytest.approx(CHANCES, abs=1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"age,job\n30,pilot\n", "rows.csv lacks column income"),
        (
            b"age,income,job\n30,1,pilot\n\n40,lots,clerk\n",
            "rows.csv: line 4: column income does not hold a number",
        ),
        (b"age,income,job\n30,1\n", "line 2: the row has 2 fields"),
        (ROWS.encode("utf-16"), "not UTF-8"),
        (b"", "empty"),
    ],
)
def test_a_file_that_cannot_be_read_gives_no_labels(tmp_path, content, message):
    (tmp_path / "rows.csv").write_bytes(content)
    result = run("predict", SAMPLE, tmp_path / "rows.csv")
    assert (result.exit_code, result.stdout, message in result.stderr) == (1, "", True), result.stderr


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ({"a": [None, 1, None]}, 3),
        ({"a": [1, None, None], "b": [None, None, 2]}, 3),
        ({"a": [1, None], "b": [2, None]}, 1),
    ],
)
def test_a_row_of_gaps_keeps_its_place_unless_it_is_filler(tmp_path, table, rows):
    (frame := pd.DataFrame(table)).to_csv(path := tmp_path / "rows.csv", index=False)
    read = read_columns(path, [Number(name, 0, 0, 0, 1) for name in table])
    np.testing.assert_equal(read.to_numpy(), frame.to_numpy()[:rows])


def test_a_number_is_read_the_same_whatever_other_rows_hold():
    texts = ["123456789012345678", "+7", "9007199254740993", "1" + "0" * 19]
    for other in ("1", None, ".5", "1e999", "1e-999", "x", "\u0663", "1\n"):
        assert numbers_of([*texts, other], "number")[:-1].tolist() == list(map(float, texts))


def test_a_spreadsheets_day_number_is_no_date(tmp_path):
    (path := tmp_path / "rows.csv").write_text("n,day,MASS\n1,02.01.1970,7\n2,,8\n")
    assert list(read_columns(path, [Number("Maß", 0, 0, 0, 1)])["Maß"]) == [7, 8]
    columns = [Number("day", 0, 0, 0, 1, moment=True)]
    np.testing.assert_equal(read_columns(path, columns)["day"].to_numpy(), [1, np.nan])
    path.write_text("n,day\n1,\n2,45366\n")
    with pytest.raises(Refusal, match="line 3: column day does not hold a date"):
        read_columns(path, columns)


def test_labels_match_however_a_file_or_a_frame_types_them():
    assert Category("c", ("01234", "1234", "NA", "")).positions(
        ["01234", 1234.0, "na", None, "x"]
    ).tolist() == [0, 1, 2, 3, -1]
    assert Category("c", ("a", "Côte d'Ivoire")).positions(["CÔTE D\u2019IVOIRE"]).tolist() == [1]
    assert Category("c", ("1.50", "2.00"), "number").positions([1.5, "2", np.nan]).tolist() == [0, 1, -1]
    assert Category("c", ("false", "true"), "boolean").positions([True, "No", "t", None]).tolist() == [
        1,
        0,
        1,
        -1,
    ]
    days = Number("d", 0, 0, 0, 1, moment=True).read(
        ["1970-01-02", "1970-01-02T14:00:00.000000001+02:00", None]
    )
    np.testing.assert_equal(days, [1, 1.5, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.update(format=2), "has format 2"),
        (lambda model: model["weights"][0].pop(), "layers do not fit"),
        (lambda model: model["weights"][0][2].append(1), "layers do not fit"),
        (lambda model: model.update(classes=["a", "b", "c"]), "outputs do not fit"),
        (lambda model: model["weights"][0].__setitem__(0, [1e308]), "too large"),
        (lambda model: model["encoding"]["columns"][0].update(scale=0), "scale"),
        (lambda model: model.pop("card"), "card"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, change, message):
    change(model := json.loads(SAMPLE.read_text()))
    (tmp_path / "model").write_text(json.dumps(model))
    with pytest.raises(Refusal, match=message):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    "content", [pickle.dumps({"format": 1}), SAMPLE.read_bytes()[:500], b'{"a":' + b"[" * 10**5]
)
def test_what_is_no_model_is_refused(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(Refusal, match="is no model"):
        load(tmp_path / "model")


@pytest.mark.parametrize("classes", [(), ("no", "yes"), ("a", "b", "ç")])
@pytest.mark.parametrize("hidden", [(), (5, 4)])
def test_onnx_runtime_gives_the_same_scores(classes, hidden):
    columns = (
        Number("label", -1, 90, 0.5, 2, True),
        Category("job", ("", "ça", "pilot")),
        Category("none", ()),
    )
    random = np.random.default_rng(0)
    shapes = (layer.shape for layer in starting([5, *hidden, 3 if len(classes) == 3 else 1]))
    weights = [random.normal(size=shape).tolist() for shape in shapes]
    model = replace(load(SAMPLE), encoding=Encoding(columns), classes=classes, weights=weights)
    table = {
        "label": np.array([0.3, np.nan, -np.inf, -7, 1e9]),
        "job": np.array(["ça", "pilot", "", "other", "ça"], object),
        "none": np.array(["", "a", "b", "c", "d"], object),
    }
    session = onnxruntime.InferenceSession(to_onnx(model))
    scores, *labels = session.run(None, table)
    assert scores == pytest.approx(model.scores(model.encoding.encode(table)), abs=1e-9)
    assert [list(found) for found in labels] == ([[classes[n] for n in scores.argmax(1)]] if classes else [])
    assert json.loads(session.get_modelmeta().custom_metadata_map["card"])["privacy"]["epsilon"] > 0


def test_a_trained_model_scores_encrypted_rows(tmp_path):
    (worker := Direct(tmp_path)).models.mkdir()
    (worker.models / "credit.json").write_bytes(SAMPLE.read_bytes())
    cloud, frame = worker.cloud("ana", tmp_path / "keys"), pd.read_csv(io.StringIO(ROWS))
    assert cloud.predict("credit", frame.iloc[:, ::-1]) == pytest.approx(CHANCES, abs=1e-4)
    assert list(cloud.predict("credit", frame, labels=True)) == LABELS.split()


def test_the_worker_serves_models(tmp_path):
    (tmp_path / "models").mkdir()
    (path := tmp_path / "models" / "credit.json").write_bytes(SAMPLE.read_bytes())
    frame = pd.DataFrame({"age": [30, 60], "income": [70000, 41000.5], "job": ["pilot", "clerk"]})

    def tensor(name, datatype, values):
        return {
            "name": name,
            "datatype": datatype,
            "shape": np.shape(values),
            "data": np.ravel(values).tolist(),
        }

    by_name = [tensor(name, "BYTES" if name == "job" else "FP64", frame[[name]]) for name in frame]
    as_text = [tensor("rows", "BYTES", frame.astype(str))]
    as_numbers = [tensor("rows", "FP32", frame.assign(job=[2, 0]))]

    async def check():
        app = create_app("key", tmp_path / "state", tmp_path / "models", 1)
        async with TestClient(TestServer(app), headers={"Authorization": "Bearer key"}) as client:

            async def infer(inputs, name="credit"):
                response = await client.post(f"/v2/models/{name}/infer", json={"inputs": inputs})
                return response.status, await response.json()

            described = await (await client.get("/v2/models/credit")).json()
            assert [each["name"] for each in described["inputs"]] == list(frame)
            for route in ("", "/health/live", "/health/ready", "/models/credit/ready"):
                assert (await client.get(f"/v2{route}")).status == 200
            for inputs in (by_name, by_name[::-1], as_text, as_numbers):
                scores, label = (await infer(inputs))[1]["outputs"]
                assert (scores["shape"], label["data"]) == ([2, 2], [1, 0])
                assert scores["data"][1::2] == pytest.approx(CHANCES[:2], abs=1e-5)
            for inputs in (
                by_name[:2],
                [tensor("rows", "FP64", np.ones((3, 2)))],
                [tensor("rows", "FP64", [[1, 2, 3]])],
            ):
                assert (await infer(inputs))[0] == 400
            assert (await infer(by_name, "..%2Fmodels%2Fcredit"))[0] in (400, 404)
            path.write_bytes(replace(load(path), weights=[[[0.0]] * 6]).to_bytes())
            assert (await infer(by_name))[1]["outputs"][0]["data"] == [0.5] * 4

    asyncio.run(check())
