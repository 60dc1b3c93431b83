"""Runs in diffprivlib's environment. It reads a job as JSON, and prints accuracies in percent as JSON."""

import itertools
import json
import sys
import warnings

import numpy as np
import pandas as pd
from diffprivlib import models
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore")
job = json.load(sys.stdin)
training, test = (pd.read_csv(job[part], keep_default_na=False) for part in ("training", "test"))
labels, truth = (table.pop(job["target"]).to_numpy() for table in (training, test))


def encoded(table):
    """Numbers between 0 and 1, and a column for each label."""
    parts = [
        (table[[name]].to_numpy() - rule["between"][0]) / np.ptp(rule["between"])
        if "between" in rule
        else table[[name]].to_numpy() == np.array(rule["values"])
        for name, rule in job["declared"].items()
        if name in table
    ]
    return np.hstack(parts).astype(float)


def score(make, rows, labels, unseen, truth, runs):
    return 100 * np.mean([make().fit(rows, labels).score(unseen, truth) for _ in range(runs)])


def tuned(epsilon):
    rows, cut = encoded(training), len(training) * 4 // 5

    def maker(norm, strength):
        return lambda: models.LogisticRegression(epsilon=epsilon, data_norm=norm, C=strength)

    def validated(setting):
        return score(maker(*setting), rows[:cut], labels[:cut], rows[cut:], labels[cut:], job["tuning_runs"])

    best = max(
        itertools.product((1, training.shape[1] ** 0.5), (0.0003, 0.001, 0.003, 0.03, 0.3)), key=validated
    )
    return score(maker(*best), rows, labels, encoded(test), truth, job["runs"])


def private_pca():
    bounds = tuple(np.array([job["declared"][name]["between"] for name in job["few"]]).T)
    return make_pipeline(
        models.StandardScaler(epsilon=1 / 3, bounds=bounds),
        models.PCA(2, epsilon=1 / 3, centered=True, data_norm=5),
        models.LogisticRegression(epsilon=1 / 3, data_norm=5),
    )


def plain(*steps):
    return lambda: make_pipeline(StandardScaler(), *steps, LogisticRegression(max_iter=1000))


few = (training[job["few"]].to_numpy(float), labels, test[job["few"]].to_numpy(float), truth)
figures = {
    "plain": score(plain(), encoded(training), labels, encoded(test), truth, 1),
    "plain pca": score(plain(PCA(2)), *few, 1),
    "pca": score(private_pca, *few, job["runs"]),
    **{str(epsilon): tuned(epsilon) for epsilon in job["epsilons"]},
}
print(json.dumps(figures))
