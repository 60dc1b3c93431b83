import tracemalloc
from functools import cache

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from louver.guard.models import classifiers
from louver.guard.models.classifiers import ClassifierWatch
from testbed.networks import trained
from testbed.streams import ATTACKS, HONEST, Client, support_desk

# A bisection's shares of the way, and the flag that each is given.
STEPS = [(0.5, 0), (0.75, 1), (0.625, 0), (0.6875, 1)]


@cache
def world():
    """Correlated features in unlike units, some of them categories."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(3000, 4))
    rows = hidden @ random.normal(size=(4, 14)) + random.normal(0, 0.5, (3000, 14))
    rows = np.c_[(rows[:, :10] + 8) * np.logspace(-1, 3, 10), rows[:, 10:] > 0.5]
    return rows, trained(rows, (hidden[:, 0] > 0).astype(int))


def show(watch, user, rows, shows_scores=False):
    scores = world()[1].scores(rows)
    return watch.observe(
        "credit", user, rows, scores.argmax(1), abs(scores[:, 0] - scores[:, 1]), shows_scores
    )


def stream_of(kind, queries, seed=0):
    rows, model = world()
    stream = kind(Client(rows, np.random.default_rng(seed)))
    sent = [next(stream)]
    while len(sent) < queries:
        sent.append(stream.send(model.scores(sent[-1]).argmax()))
    return np.array(sent)


def among(peers):
    watch = ClassifierWatch()
    for peer in range(peers):
        assert not show(watch, f"peer {peer}", stream_of(support_desk, 100, 100 + peer))
    return watch


@pytest.mark.parametrize("peers", [0, 1, 4])
@pytest.mark.parametrize("kind", ATTACKS)
def test_an_attack_is_flagged_in_time(kind, peers):
    alarms = show(among(peers), "eve", stream_of(ATTACKS[kind], 200 if "diluted" in kind else 50))
    # With nobody to compare with, normal noise is as plausible as any data.
    assert bool(alarms) == (peers > 0 or kind != "normal inputs")


@pytest.mark.parametrize("peers", [0, 4])
@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_client_is_not(kind, peers):
    watch = among(peers)
    assert not [
        alarm for seed in range(3) for alarm in show(watch, str(seed), stream_of(HONEST[kind], 300, seed))
    ]


@pytest.mark.parametrize("kind", ["boundary search", "membership probing", "random inputs"])
def test_rows_that_wait_for_others_raise_the_same_alarms_at_most_seven_rows_later(kind, monkeypatch):
    def alarms():
        watch = ClassifierWatch()
        return [(at, alarm) for at, row in enumerate(rows) for alarm in show(watch, "eve", row[None])]

    rows = np.vstack([stream_of(support_desk, 100), stream_of(ATTACKS[kind], 100)])
    # Which features are watched, and in which order, is otherwise drawn afresh.
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0, seeded=np.random.default_rng: seeded(seed))
    waited = alarms()
    monkeypatch.setattr(classifiers, "MOST_WAITING", 0)
    prompt = alarms()
    assert [alarm for _, alarm in waited] == [alarm for _, alarm in prompt] != []
    assert all(0 <= late - soon <= 7 for (late, _), (soon, _) in zip(waited, prompt, strict=True))


def alarms_alone(rows, labels):
    alarms = ClassifierWatch().observe("m", "ana", rows, labels.astype(int), None, False)
    return [alarm.most for alarm in alarms]


@pytest.mark.parametrize("kind", [kind for kind in ATTACKS if kind not in ("hop skip jump", "normal inputs")])
@pytest.mark.parametrize("features", [[0, 1], [8, 9, 10]])
def test_a_lone_attack_on_few_features_is_flagged(kind, features):
    rows = world()[0][:, features]
    rows = rows.round() if 10 in features else rows
    stream, middle = ATTACKS[kind](Client(rows, np.random.default_rng(0))), np.median(rows[:, 0])
    sent = [next(stream)]
    while len(sent) < (200 if "diluted" in kind else 50):
        sent.append(stream.send(int(sent[-1][0] > middle)))
    assert alarms_alone(np.array(sent), np.array(sent)[:, 0] > middle)


def test_lone_attacks_on_categories_are_flagged():
    random = np.random.default_rng(0)
    natural = random.poisson(2, (60, 16))
    swapped = np.where(random.random((40, 16)) < 0.3, natural[20:], natural[9])
    assert "block" in alarms_alone(np.vstack([natural[:10], swapped]), np.zeros(50))
    assert alarms_alone(random.integers(4, size=(50, 8)), np.zeros(50)) == ["observe"]
    assert not alarms_alone(natural, np.zeros(60))


@pytest.mark.parametrize("width", [1, 2, 20])
@pytest.mark.parametrize("order", ["none", "class", "feature"])
def test_a_long_file_of_far_clusters_is_not_throttled(width, order):
    random = np.random.default_rng(0)
    labels = random.integers(4, size=600)
    rows = random.normal(0, 3, (4, width))[labels] + random.normal(size=(600, width))
    places = {"none": np.arange(600), "class": labels, "feature": rows[:, 0]}[order].argsort()
    assert "block" not in alarms_alone(rows[places], labels[places])


@pytest.mark.parametrize("change", ["sorted", "shifted"])
def test_a_client_far_from_the_others_is_not_near_itself(change):
    watch, rows = ClassifierWatch(), world()[0][:, :4]
    own = rows[rows[:, 0].argsort()] if change == "sorted" else rows + 3 * rows.std(axis=0)
    for user, some in enumerate([rows[-80:], rows[-160:-80], own[:300]]):
        assert not watch.observe("m", str(user), some, 1 * (some[:, 1] > np.median(some[:, 1])), None, False)


def test_heavy_tails_do_not_make_the_first_row_a_probed_one():
    for rows in np.random.default_rng(0).lognormal(0, 1.5, (10, 50, 30)):
        assert not alarms_alone(rows, rows[:, 0] > 1)


@pytest.mark.parametrize("unit", [1, 0.37])
def test_counts_do_not_take_equal_steps_by_chance(unit):
    rows = np.random.default_rng(0).poisson(2, (100, 30)) * unit
    assert not alarms_alone(rows, rows[:, 0] > 1)


def test_a_flag_that_cannot_be_halved_hides_no_search():
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=500), np.arange(500) % 2]
    sent = []
    for low, high in rows[:16].reshape(8, 2, 2):
        sent += [low, high, *([low[0] + (high[0] - low[0]) * share, flag] for share, flag in STEPS)]
    assert alarms_alone(np.array(sent), np.array(sent)[:, 1])


def alarms_when_scrambled(changing):
    """Halfway, the columns of some clients of eight fall out of step with each other."""
    watch, random, alarms = ClassifierWatch(), np.random.default_rng(0), set()
    streams = [random.choice(world()[0], 200) for _ in range(8)]
    for stream in streams[:changing]:
        stream[100:] = random.permuted(stream[100:], axis=0) * 1.2
    for turn in range(200):
        for user, stream in enumerate(streams):
            alarms |= {(user, alarm.detector) for alarm in show(watch, str(user), stream[turn, None])}
    return alarms


def test_a_change_in_everyone_alarms_no_one():
    assert not alarms_when_scrambled(8)


def test_the_same_change_in_one_client_does():
    assert alarms_when_scrambled(1) == {(0, "unusual_inputs")}


def test_without_the_comparison_it_would_alarm(monkeypatch):
    regroup = classifiers._Crowd.regroup
    monkeypatch.setattr(classifiers._Crowd, "regroup", lambda crowd: crowd.added < 700 and regroup(crowd))
    assert not alarms_when_scrambled(8)
    monkeypatch.setattr(classifiers, "median", lambda _: -1)
    assert alarms_when_scrambled(8)


def test_an_outlier_first_does_not_make_all_later_rows_look_near():
    rows = stream_of(support_desk, 200)
    rows[0] *= 50
    assert not show(ClassifierWatch(), "ana", rows)


def test_a_wild_first_client_does_not_make_the_next_look_narrow():
    watch = ClassifierWatch()
    assert not show(watch, "eve", np.random.default_rng(0).normal(0, 1e6, (200, 14)))
    assert not show(watch, "ana", stream_of(support_desk, 200))


@pytest.mark.parametrize("narrowing", [0.02, 0.3])
def test_a_narrow_first_client_does_not_make_the_next_look_random(narrowing):
    watch, rows = ClassifierWatch(), world()[0]
    show(watch, "eve", rows[0] + narrowing * (rows[1:101] - rows.mean(axis=0)))
    assert not show(watch, "ana", rows[200:300])


def test_repeats_do_not_dilute_an_attack():
    rows = stream_of(ATTACKS["membership probing"], 50)
    assert show(among(2), "eve", np.repeat(rows, 10, axis=0))


def test_tiny_steps_count_only_where_scores_are_shown():
    row = max(world()[0][:99], key=lambda row: world()[1].scores(row).max())
    rows = row + np.random.default_rng(0).normal(0, 1e-4, (50, 14)) * world()[0].std(axis=0)
    assert [bool(show(among(2), "eve", rows, shown)) for shown in (False, True)] == [False, True]


def test_rows_picked_for_lying_by_the_boundary_are_flagged():
    rows, model = world()
    many = rows[np.random.default_rng(0).integers(len(rows), size=(2, 20_000))].mean(axis=0)
    closest = many[abs(model.scores(many)[:, 0] - 0.5).argsort()[:50]]
    assert "boundary_search" in {alarm.detector for alarm in show(among(4), "eve", closest)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [1, 2, 3, 5000])
def test_odd_values_and_widths_break_nothing(width):
    watch, random = ClassifierWatch(), np.random.default_rng(0)
    for turn in range(3):
        for user, scale in enumerate([0, 1e-300, 1e-30, 1, 1e308]):
            rows = random.uniform(-1, 1, (40, width)) ** 3 * scale
            alarms = watch.observe(
                "m", str(user), rows, random.integers(-1, 2, 40) << 40 * turn // 2, None, True
            )
            assert not any("nan" in alarm.evidence for alarm in alarms)
    assert watch.nbytes < 2_000_000


def test_memory_is_bounded_with_10_000_users():
    watch, row = ClassifierWatch(most_bytes=4_000_000), np.ones((1, 100))
    tracemalloc.start()
    for user in range(10_000):
        watch.observe("m", str(user), row, np.zeros(1, int), None, False)
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 2_000_000 < used < 4_000_000


@pytest.mark.parametrize("product", ["cov", "corrcoef"])
def test_fitting_wakes_no_blas_threads_and_leaves_them_to_other_work(monkeypatch, product):
    def threads():
        """The fewest, as libraries that load later bring a BLAS of their own."""
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return min((pool["num_threads"] for pool in pools), default=None)

    if threads() is None:
        pytest.skip("needs a numpy built with OpenBLAS or MKL")
    seen, original = set(), getattr(np, product)
    monkeypatch.setattr(np, product, lambda rows: seen.add(threads()) or original(rows))
    with threadpool_limits(2):
        show(among(2), "eve", stream_of(ATTACKS["membership probing"], 50))
        assert (seen, threads()) == ({1}, 2)
