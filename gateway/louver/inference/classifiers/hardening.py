"""What leaves of a classifier's scores. Every reply is made here, from the scores alone."""

from typing import Final

import numpy as np

from louver.inference.classifiers.tensors import Array, Described
from louver_connectors.models.endpoint import EndpointError
from louver_policies.classifiers import Classifier, Outputs

Answers = dict[str, Array]

_SCORES: Final = Described("scores", "FP64", [-1, -1])
_LABEL: Final = Described("label", "INT64", [-1])
_DESCRIBED: Final = {
    "label": [_LABEL],
    "top": [Described("label", "INT64", [-1, -1]), _SCORES],
    "decimals": [_SCORES],
    "scores": [_SCORES],
}


def described(rule: Classifier) -> list[Described]:
    return [_LABEL, Described("radius", "FP64", [-1])] if rule.smoothing else _DESCRIBED[rule.outputs.kind]


def hardened(outputs: Outputs, scores: Array) -> Answers:
    if outputs.kind == "label":
        return {"label": labels_of(scores)}
    if outputs.kind == "top":
        each = _by_class(scores)
        best = np.argsort(-each, axis=1, kind="stable")[:, : outputs.amount]
        return {"label": best, "scores": np.take_along_axis(each, best, axis=1)}
    scores = scores.astype(np.float64)
    if outputs.kind == "decimals":
        # A float this large has no fraction, and would overflow in rounding.
        small = np.abs(scores) < 2.0**53
        # Adding zero turns -0.0, which tells the sign of what was rounded away, into 0.0.
        scores[small] = scores[small].round(outputs.amount) + 0.0
    return {"scores": scores}


def labels_of(scores: Array) -> Array:
    """The first of the top classes."""
    labels: Array = scores[:, 0] if _are_labels(scores) else _by_class(scores).argmax(axis=1)
    return labels.astype(np.int64, copy=False)


def margins_of(scores: Array) -> Array | None:
    """How far the top class leads the next, where the upstream tells."""
    if scores.shape[1] == 1:
        return None if _are_labels(scores) else np.abs(2 * scores[:, 0] - 1)
    ordered = np.sort(scores.astype(np.float64, copy=False), axis=1)
    margins: Array = ordered[:, -1] - ordered[:, -2]
    return margins


def _are_labels(scores: Array) -> bool:
    return scores.shape[1] == 1 and scores.dtype.kind != "f"


def _by_class(scores: Array) -> Array:
    """One number a row is the probability of class 1."""
    if scores.shape[1] > 1:
        return scores.astype(np.float64, copy=False)
    if _are_labels(scores):
        raise EndpointError("sent labels, and no scores to rank")
    if scores.min() < 0 or scores.max() > 1:
        raise EndpointError("sent one number a row that is neither a probability nor an integer label")
    return np.hstack([1 - scores, scores])
