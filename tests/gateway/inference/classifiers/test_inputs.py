"""Requests that are read, and rows that are possible."""

import json

import numpy as np
import pytest

from louver.errors import Refusal
from louver.inference.classifiers.constraints import Constraints
from louver.inference.classifiers.hardening import hardened
from louver.inference.classifiers.tensors import MOST_ROWS, batch_of, read_request, read_scores
from louver_policies.classifiers import Outputs
from testbed.classifying import tensor


def request(*inputs):
    return read_request(json.dumps({"inputs": inputs}).encode())


def given(data, shape=(1, 2), datatype="FP32", name="x"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def test_flat_nested_and_binary_data_are_the_same_rows():
    head = json.dumps({"inputs": [given(None) | {"parameters": {"binary_data_size": 8}}]}).encode()
    binary = read_request(head + np.array([1, 2.5], "<f4").tobytes(), len(head))
    for batch in request(given([1, 2.5])), request(given([[1, 2.5]])), request(given([1, 2.5], [2])), binary:
        assert batch.points().tolist() == [[1, 2.5]]
    for tail in b"1234567", b"123456789", np.array([1, np.nan], "<f4").tobytes():
        with pytest.raises(Refusal):
            read_request(head + tail, len(head))


def test_binary_text_is_read_by_its_lengths():
    head = json.dumps(
        {"inputs": [given(None, [2], "BYTES") | {"parameters": {"binary_data_size": 11}}]}
    ).encode()
    batch = read_request(head + b"\2\0\0\0DE\1\0\0\0F", len(head))
    assert batch.tensors[0].values.tolist() == ["DE", "F"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "not an inference request"),
        ([given([4242])], "do not fill its shape"),
        ([given([4242], [10**15, 10**15])], "do not fill its shape"),
        ([given([], [0, 2])], "every length 1 or more"),
        ([given([4242, 1], [-1, 2])], "every length 1 or more"),
        ([given([[4242], [1, 2, 3]], [2, 2])], "nested evenly"),
        ([given(["4242", 1])], "only numbers"),
        ([given([None, 4242])], "only numbers"),
        ([given([4242, 1], datatype="BYTES")], "only text"),
        ([given([4242, 1], datatype="FLOAT")], "one of these datatypes"),
        ([given([4242e38, 1])], "not a finite FP32"),
        ([given([float("nan"), 1])], "not an inference request"),
        ([given([4242, 1], datatype="INT8")], "not a finite INT8"),
        ([given([4242.5, 1], datatype="INT64")], "not a finite INT64"),
        ([given([4242, 1], datatype="BOOL")], "not a finite BOOL"),
        ([given([1, 2]), given([1, 2])], "same name"),
        ([given([1, 2]), given([1, 2], [2, 1], name="y")], "same number of rows"),
        ([given([0] * (MOST_ROWS + 1), [MOST_ROWS + 1, 1])], "limit of 100,000 rows"),
    ],
)
def test_a_bad_request_is_told_its_cause_and_no_value(inputs, message):
    with pytest.raises(Refusal, match=message) as raised:
        request(*inputs)
    assert "4242" not in raised.value.message


def test_deep_nesting_is_refused():
    with pytest.raises(Refusal):
        read_request(b'{"inputs": [{"data": ' + b"[" * 100_000)


@pytest.mark.parametrize(
    ("output", "labels"),
    [
        (tensor([[0.1, 0.7, 0.2], [0.5, 0.5, 0]]), [1, 0]),
        (tensor([[[-3.0, -1]], [[-1, -2]]]), [1, 0]),
        (tensor([0.2, 0.8]), [0, 1]),
        (tensor([[2], [0]], datatype="INT64"), [2, 0]),
    ],
)
def test_labels_come_from_scores_a_probability_or_labels(output, labels):
    scores = read_scores(json.dumps({"outputs": [output]}).encode(), 2, None)
    assert hardened(Outputs("label"), scores)["label"].tolist() == labels


def test_rounding_leaves_no_sign_on_zero():
    scores = hardened(Outputs("decimals", 1), np.array([[-0.01, 0.01, 1e308]]))["scores"]
    assert json.dumps(scores.tolist()) == "[[0.0, 0.0, 1e+308]]"


@pytest.fixture
def constraints_of(policy_of):
    def made(inputs, relations="[]"):
        rule = f"{{api: open-inference, url: 'http://127.0.0.1:9', inputs: {inputs}, relations: {relations}}}"
        return Constraints(policy_of(f"models: {{credit: {rule}}}").classifiers["credit"])

    return made


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([18, 0.1, 0.3, 1, 0], None),
        (np.float32([99, 0.1, 0.3, 0, 1]).tolist(), None),
        ([17, 0, 0.3, 1, 0], "row 2, age must be a whole number from 18 to 99"),
        ([30.5, 0, 0.3, 1, 0], "row 2, age must be a whole number"),
        ([30, 0.1001, 0.3, 1, 0], "row 2, rate must be a number from 0 to 0.1"),
        ([30, 0, 0.31, 1, 0], "row 2, plan is not one of its declared values"),
        ([30, 0, 0.3, 0.5, 0.5], "row 2, region is not one of"),
        ([30, 0, 0.3, 1, 1], r"row 2 breaks the rule sum\(region\) = 1"),
    ],
)
def test_ranges_and_categories(constraints_of, row, message):
    constraints = constraints_of(
        "{age: {between: [18, 99], whole: true}, rate: {between: [0, 0.1]}, plan: {values: [0.3, 2]}, region: {values: [0, 1], count: 2}}",
        "[sum(region) = 1]",
    )
    batch = batch_of(np.array([[40, 0, 2, 0, 1], row]))
    if message is None:
        assert constraints.checked(batch) is batch
    else:
        with pytest.raises(Refusal, match=message):
            constraints.checked(batch)
    with pytest.raises(Refusal, match="a row has 5 values, not 10"):
        constraints.checked(batch_of(np.array([row * 2])))


@pytest.mark.parametrize(
    ("relation", "passes", "fails"),
    [
        ("a <= 10 * b", [10, 1], [10.001, 1]),
        ("a < b", [20270101, 20270102], [20270101, 20270101]),
        ("a + b = 0.3", np.float32([0.1, 0.2]).tolist(), [0.1, 0.2001]),
        ("abs(a - b) between 1 and 2", [1, 3], [1, 1.5]),
        ("a not in (1, 2) or -b > 0", [1, -1], [2, 1]),
        ("not (a / b > 2 and a <> 0)", [2, 1], [1, 0]),
        ("b = 0 or a / b >= 1", [1, 0], [1, 2]),
    ],
)
def test_relations(constraints_of, relation, passes, fails):
    constraints = constraints_of("{a: any, b: any}", f"['{relation}']")
    with pytest.raises(Refusal, match="row 2 breaks"):
        constraints.checked(batch_of(np.array([passes, fails], float)))


def test_tensors_are_matched_by_name_so_their_order_is_no_way_round(constraints_of):
    constraints = constraints_of("{age: {between: [18, 99]}, income: any, country: {values: [DE, NO]}}")

    def sent(age, country="NO", name="age"):
        ages = given([age], [1], "BYTES" if isinstance(age, str) else "FP32", name)
        return request(given([50], [1], name="income"), ages, given([country], [1], "BYTES", "country"))

    assert [one.name for one in constraints.checked(sent(30)).tensors] == ["age", "income", "country"]
    for batch in sent(5), sent("5"), sent(30, "FR"), sent(30, name="years"):
        with pytest.raises(Refusal, match="takes no such input"):
            constraints.checked(batch)
