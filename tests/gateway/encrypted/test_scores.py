import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from louver import Refusal

RANDOM = np.random.default_rng(3)


@pytest.mark.parametrize(("rows", "width"), [(0, 3), (1, 1), (7, 30), (1500, 5), (4097, 3), (3, 700)])
def test_scores_are_those_in_clear(cloud, rows, width):
    sizes = 10.0 ** RANDOM.integers(-6, 9, width)
    weights, features = (
        RANDOM.normal(size=width) / sizes,
        RANDOM.normal(size=(rows, 2 * width))[:, ::2] * sizes,
    )
    cloud.publish_model("m", weights, -2.5)
    np.testing.assert_allclose(cloud.predict("m", features), features @ weights - 2.5, rtol=0, atol=1e-4)


@pytest.mark.parametrize("weights", [[0, 0, 0, 0], [0, 0, 2, 0], [0, 1e-300, 0, -1]])
@pytest.mark.parametrize("rows", [1, 4096])
def test_a_weight_of_exactly_0(cloud, weights, rows):
    features = RANDOM.normal(size=(rows, 4)) * [1e30, 1, 1, 1]
    cloud.publish_model("m", weights)
    np.testing.assert_allclose(cloud.predict("m", features), features @ weights, rtol=0, atol=1e-4)


def test_large_scores_keep_their_accuracy_until_they_are_refused(cloud, worker):
    cloud.publish_model("m", [0.7, -0.9])
    for rows in 1, 1000, 4096:
        features = np.tile([5e8, -5e8], (rows, 1))
        np.testing.assert_allclose(cloud.predict("m", features), 8e8, rtol=0, atol=1e-4)
    worker.traffic.clear()
    for bad in 2e9, np.inf:
        with pytest.raises(Refusal, match="row 1 could overflow"):
            cloud.predict("m", [[1, 1], [bad, 1]])
    assert max(map(len, worker.traffic)) < 1000


@pytest.mark.parametrize("rows", [1, 4097])
def test_the_small_profile_is_accurate_up_to_its_limits(cloud, rows):
    weights, features = RANDOM.uniform(0.5, 1, (2, 16)) * [[1], [0]], np.full((rows, 16), 7.9)
    cloud.publish_model("m", weights)
    np.testing.assert_allclose(
        cloud.predict("m", features, profile="small-scores"), features @ weights.T, rtol=0, atol=1e-4
    )
    for profile, message in ("small-scores", "could overflow"), ("sums", "no profile"):
        with pytest.raises(Refusal, match=message):
            cloud.predict("m", features * 2, profile=profile)


@pytest.mark.parametrize(("rows", "size", "small"), [(2049, 1, True), (2049, 200, False), (2048, 1, False)])
def test_only_thousands_of_small_rows_get_the_small_profile(cloud, worker, rows, size, small):
    cloud.publish_model("m", [0.9])
    features = np.append(np.ones(rows - 1), size)
    np.testing.assert_allclose(cloud.predict("m", features[:, None]), 0.9 * features, rtol=0, atol=1e-4)
    assert (b"small-scores" in worker.traffic[-2]) == small


def test_a_missing_feature_spoils_only_its_row(cloud):
    cloud.publish_model("m", [1, 1], classes=["no", "yes"])
    features = pd.DataFrame({"a": pd.array([0, None, 1], "Int64"), "b": [0, 1, np.nan]})
    np.testing.assert_allclose(cloud.predict("m", features), [0.5, np.nan, np.nan], atol=1e-4)
    assert cloud.predict("m", features + 1, labels=True).tolist() == ["yes", None, None]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_scikit_learns_models_take_columns_by_name(cloud, classes):
    frame = pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=["a", "b", "c"])
    target = frame["a"] * 2 + frame["b"]
    model = (
        LogisticRegression().fit(frame, pd.qcut(target, classes, labels=False))
        if classes
        else LinearRegression().fit(frame, target)
    )
    cloud.publish_model("m", model)
    shuffled = frame[["c", "a", "b"]].assign(other="x")
    expected = (
        model.predict_proba(frame)[:, 1 if classes == 2 else slice(None)] if classes else model.predict(frame)
    )
    np.testing.assert_allclose(cloud.predict("m", shuffled), expected, atol=1e-4)
    np.testing.assert_allclose(cloud.predict("m", shuffled.iloc[0]), expected[:1], atol=1e-4)
    np.testing.assert_allclose(
        cloud.predict("m", shuffled, labels=True).astype(float), model.predict(frame), atol=1e-4
    )
    with pytest.raises(Refusal, match="needs the columns b"):
        cloud.predict("m", shuffled.drop(columns="b"))


def test_what_is_no_linear_model_or_does_not_fit_it(cloud):
    for model in (
        PoissonRegressor().fit([[1], [2]], [1, 2]),
        LinearRegression(),
        [np.nan],
        [],
        "weights",
        [[1, 2], [3]],
    ):
        with pytest.raises(Refusal, match="model"):
            cloud.publish_model("m", model)
    cloud.publish_model("m", [1, 2])
    for features in [[1, 2, 3]], [["a", "b"]], [[1, 2], [3]]:
        with pytest.raises(Refusal, match="features"):
            cloud.predict("m", features)


def test_a_model_is_its_owners_until_it_is_shared(cloud, worker, keys):
    cloud.publish_model("m", [2], readers=["ben"])
    assert worker.cloud("ben", keys).predict("ana/m", [4]) == pytest.approx([8], abs=1e-4)
    for user, name in ("cleo", "ana/m"), ("ben", "m"):
        with pytest.raises(Refusal, match="does not exist"):
            worker.cloud(user, keys).predict(name, [4])
