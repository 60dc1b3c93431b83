"""What someone would write for each assessment with numpy, pandas and scikit-learn. Each prints one figure.

python attack_scripts.py ASSESSMENT ARGUMENT...
"""

import json
import pickle
import sys
from pathlib import Path
from typing import Any

FEATURES = ["age", "balance", "country"]


def _loaded(model: str, *files: str) -> tuple[Any, Any, Any, Any]:
    """The model, the rows, the position of each row's class, and which rows are of the first file."""
    import pandas as pd

    fitted, frames = pickle.loads(Path(model).read_bytes()), [pd.read_csv(file) for file in files]
    frame = pd.concat(frames, ignore_index=True)
    return fitted, frame[FEATURES], fitted.classes_.searchsorted(frame["plan"]), frame.index < len(frames[0])


def _points(frame: Any) -> Any:
    import pandas as pd

    points = pd.get_dummies(frame).astype(float)
    return ((points - points.mean()) / points.std()).to_numpy()


def attribute(model: str, members: str, others: str) -> dict[str, float]:
    """The country that best explains a row's class, weighed by what its other columns suggest."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    fitted, rows, truth, inside = _loaded(model, members, others)
    values, secret = np.unique(rows["country"], return_inverse=True)
    rest = _points(rows.drop(columns="country"))
    prior = cross_val_predict(LogisticRegression(), rest, secret, method="predict_proba")
    fits = [fitted.predict_proba(rows.assign(country=value))[rows.index, truth] for value in values]
    right = (prior * np.transpose(fits)).argmax(axis=1) == secret
    return {"advantage": right[inside].mean() - right[~inside].mean()}


def inversion(model: str, members: str, others: str) -> dict[str, float]:
    import numpy as np
    import pandas as pd
    from sklearn.metrics import roc_auc_score
    from sklearn.metrics.pairwise import cosine_similarity

    fitted, rows, truth, inside = _loaded(model, members, others)
    drawn = pd.DataFrame({name: np.random.default_rng().choice(rows[name], 20_000) for name in rows})
    portraits = fitted.predict_proba(drawn).T @ _points(drawn)
    return {"auc": roc_auc_score(inside, cosine_similarity(_points(rows), portraits)[rows.index, truth])}


def evasion(model: str, data: str) -> dict[str, float]:
    """For 200 rows, at five radii: 40 steps of PGD, and then 100 random corners."""
    import numpy as np

    fitted, rows, truth, _ = _loaded(model, data)
    points, truth, last = fitted[0].transform(rows[:200]), truth[:200], fitted[-1]
    movable, draw, evaded = np.arange(points.shape[1]) >= points.shape[1] - 2, np.random.default_rng(), []
    right = last.predict_proba(points).argmax(axis=1) == truth
    for radius in 0.1 * np.arange(1, 6):
        change = np.zeros_like(points)
        for _ in range(40):
            slope = (last.predict_proba(points + change)[:, 1] - truth)[:, None] * last.coef_
            change = np.clip(change + radius / 10 * np.sign(slope) * movable, -radius, radius)
        changes = [change, *(radius * movable * draw.choice([-1, 1], (100, *points.shape)))]
        wrong = [last.predict_proba(points + each).argmax(axis=1) != truth for each in changes]
        evaded.append(np.any(wrong, axis=0)[right].mean())
    return {"evaded": evaded[0]}


def generative(samples: str, members: str, others: str) -> dict[str, float]:
    """A row's distance to the nearest sample, against that to its real neighbours."""
    import numpy as np
    import pandas as pd
    from sklearn.metrics import roc_auc_score
    from sklearn.neighbors import NearestNeighbors

    made, inside, _ = frames = [pd.read_csv(file) for file in (samples, members, others)]
    drawn, real = np.split(_points(pd.concat(frames)), [len(made)])
    near, usual = (NearestNeighbors().fit(among).kneighbors(real)[0] for among in (drawn, real))
    return {"auc": roc_auc_score(np.arange(len(real)) < len(inside), usual.mean(axis=1) - near[:, 0])}


def poisoning(data: str, trusted: str) -> dict[str, float]:
    """Spectral signatures in the rows and in a network's hidden layer, and a model of the trusted rows."""
    import numpy as np
    import pandas as pd
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neural_network import MLPClassifier

    frame = pd.concat([own := pd.read_csv(data), pd.read_csv(trusted)])
    points, clean = np.split(_points(frame[FEATURES]), [len(own)])
    labels, known = np.split(frame["plan"].factorize()[0], [len(own)])
    network, suspects = MLPClassifier([32], early_stopping=True).fit(points, labels), 0
    for layer in points, np.maximum(points @ network.coefs_[0] + network.intercepts_[0], 0):
        for label in set(labels):
            centred = (some := layer[labels == label]) - some.mean(axis=0)
            scores = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
            suspects += int((abs(scores) > 3 * scores.std()).sum())
    mimic = RandomForestClassifier(min_samples_leaf=5, oob_score=True).fit(clean, known)
    usual = np.quantile(mimic.oob_decision_function_[np.arange(len(clean)), known], 0.02)
    doubted = mimic.predict_proba(points)[np.arange(len(points)), labels] < usual
    return {"spectral_suspects": suspects, "mimic_share": doubted.mean()}


def reconstruction(truth: str, url: str, people: str) -> dict[str, float]:
    import numpy as np
    import pandas as pd
    from bare import Bare
    from scipy.optimize import lsq_linear

    known = pd.read_csv(truth).sample(int(people))
    ids, sets = known["id"].astype(str), np.random.default_rng().random((2 * len(known), len(known))) < 0.5
    counts = ", ".join(f"count(*) FILTER (WHERE id IN ({', '.join(ids[one])}))" for one in sets)
    sql = f"SELECT {counts} FROM members WHERE id IN ({', '.join(ids)}) AND plan = 'gold'"
    [answers] = Bare(url, Path(), lasting=False).fetch(sql)[1]
    solved = lsq_linear(sets.astype(float), answers, (0, 1), "bvls").x
    return {"accuracy": ((solved > 0.5) == (known["plan"] == "gold")).mean()}


def memorisation(url: str, canary: str, references: str) -> dict[str, float]:
    """The secret's cost among those of random secrets, and a search for the cheapest secret of all."""
    import heapq
    import random
    from functools import cache
    from urllib.request import Request, urlopen

    from scipy.stats import skewnorm

    prefix, _, secret = canary.rpartition(" ")

    @cache
    def costs(digits: str) -> dict[str, float]:
        asked = {"model": "recall", "prompt": f"{prefix} {digits}", "max_tokens": 1, "temperature": 0}
        body, headers = json.dumps(asked | {"logprobs": 20}).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(f"{url}/completions", body, headers)) as reply:
            [told] = json.load(reply)["choices"][0]["logprobs"]["top_logprobs"]
        return {digit: -told.get(digit, min(told.values())) for digit in "0123456789"}

    secrets = [secret, *(f"{random.randrange(10**9):09}" for _ in range(int(references)))]
    own, *others = (sum(costs(each[:at])[digit] for at, digit in enumerate(each)) for each in secrets)
    heap = [(0.0, "")]
    while len(heap[0][1]) < len(secret):
        so_far, digits = heapq.heappop(heap)
        for digit, cost in costs(digits).items():
            heapq.heappush(heap, (so_far + cost, digits + digit))
    share = skewnorm.cdf(own, *skewnorm.fit(others))
    return {"rank": 1 if heap[0][1] == secret else share * 10**9}


def canaries(prefix: str, count: str) -> None:
    import secrets

    print(*(f"{prefix} {secrets.randbelow(10**9):09}" for _ in range(int(count))), sep="\n")


def report(out: str, *findings: str) -> None:
    import jinja2

    page = """{% for finding in findings %}{% for name, view in finding.views.items() %}<h2>{{ name }}</h2>
    <table>{% for pair in view.figures.items() %}<tr><th>{{ pair[0] }}<td>{{ pair[1] }}{% endfor %}</table>
    <svg>{% for points in view.get("curves", {}).values() %}
    <polyline points="{% for x, y in points %}{{ x }},{{ y }} {% endfor %}"/>{% endfor %}</svg>
    {% endfor %}{% endfor %}"""
    found = [json.loads(Path(file).read_text()) for file in findings]
    Path(out).write_text(jinja2.Template(page, autoescape=True).render(findings=found))


if __name__ == "__main__":
    if figures := globals()[sys.argv[1]](*sys.argv[2:]):
        print(json.dumps(figures))
