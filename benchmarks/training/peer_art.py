"""Runs in ART's environment. It reads a model's chances for members and others, and prints scores."""

import json
import sys
import warnings

import numpy as np
from art.attacks.inference.membership_inference import MembershipInferenceBlackBox
from art.estimators.classification import BlackBoxClassifier

warnings.simplefilter("ignore")
sides = json.load(sys.stdin)
chances, truth = (np.concatenate([side[part] for side in sides]) for part in ("chances", "truth"))
# To ART a row is its number, and the model looks its chances up.
rows = np.arange(len(truth), dtype=float)[:, None]
model = BlackBoxClassifier(lambda asked: chances[asked[:, 0].astype(int)], (1,), chances.shape[1])
members, known = rows[:, 0] < len(sides[0]["truth"]), rows[:, 0] % 2 == 0
scores = []
for kind in ("rf", "gb"):
    attack = MembershipInferenceBlackBox(model, attack_model_type=kind)
    attack.fit(rows[known & members], truth[known & members], rows[known & ~members], truth[known & ~members])
    scores.append(attack.infer(rows[~known], truth[~known], probabilities=True)[:, -1].tolist())
print(json.dumps({"members": members[~known].tolist(), "scores": scores}))
