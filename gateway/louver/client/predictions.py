"""Users' models, features and results, to and from the plain matrices of an encrypted prediction."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from louver.encrypted.scores import Card, Floats, Linear
from louver.errors import BAD_VALUE, NO_COLUMN, UNSUPPORTED, Refusal

# Other estimators have `coef_` too, but do more with it, so their scores here would be wrong.
_ESTIMATORS: Final = ("LogisticRegression", "LinearRegression", "Ridge", "Lasso", "ElasticNet")


def linear(model: Any, intercept: ArrayLike, classes: Sequence[Any]) -> Linear:
    """A fitted model or its weights, laid out as in scikit-learn: one a feature, or a row an output."""
    names = list(model.index) if isinstance(model, pd.Series) else []
    if hasattr(model, "fit"):
        if type(model).__name__.removesuffix("CV") not in _ESTIMATORS or not hasattr(model, "coef_"):
            raise Refusal(UNSUPPORTED, f"a model must be fitted, and one of: {', '.join(_ESTIMATORS)}")
        names, classes = list(getattr(model, "feature_names_in_", ())), getattr(model, "classes_", ())
        model, intercept = model.coef_, model.intercept_
    try:
        weights = np.atleast_2d(np.asarray(model, np.float64))
        offsets = np.broadcast_to(np.asarray(intercept, np.float64), len(weights))
        fields = (weights.T.tolist(), offsets.tolist(), np.asarray(classes).tolist())
        named = [name for name in names if isinstance(name, str)]
        return msgspec.convert(msgspec.structs.asdict(Linear(*fields, named)), Linear)
    except (TypeError, ValueError):
        raise Refusal(
            BAD_VALUE, "a model needs a weight for each feature and an intercept, for each output"
        ) from None


def matrix(card: Card, features: pd.DataFrame | ArrayLike) -> Floats:
    """The features as rows of floats. A frame's columns are taken by name, if the model has names."""
    if isinstance(features, dict):
        features = pd.DataFrame({name: np.atleast_1d(values) for name, values in features.items()})
    elif isinstance(features, pd.Series) and (card.features or card.encoding):
        features = features.to_frame().T
    if card.encoding:
        return _encoded(card.encoding, features)
    if isinstance(features, pd.DataFrame) and card.features:
        if missing := [name for name in card.features if name not in features]:
            raise Refusal(NO_COLUMN, f"the model needs the columns {', '.join(missing)}")
        features = features[card.features]
    try:
        if isinstance(features, pd.DataFrame):
            features = features.to_numpy(np.float64, na_value=np.nan)
        return np.atleast_2d(np.asarray(features, np.float64))
    except (TypeError, ValueError, OverflowError):
        raise Refusal(BAD_VALUE, "features must be rows of numbers, all of one length") from None


def _encoded(description: bytes, features: pd.DataFrame | ArrayLike) -> Floats:
    from louver.training.encoding import Encoding

    encoding = msgspec.msgpack.decode(description, type=Encoding)
    if not isinstance(features, pd.DataFrame):
        rows = np.atleast_2d(np.asarray(features, object))
        if rows.shape[1:] != (len(encoding.names),):
            raise Refusal(BAD_VALUE, f"the model takes rows of: {', '.join(encoding.names)}")
        features = pd.DataFrame(rows, columns=encoding.names).infer_objects()
    return encoding.encode(features)


def results(card: Card, outputs: Floats, features: Floats, labels: bool) -> NDArray[Any]:
    """Scores as values, chances or labels. A row that lacks a feature has no result, as in SQL."""
    missing = np.isnan(features).any(axis=1)
    if card.classes:
        from louver.training.layers import log_chances

        outputs = np.exp(log_chances(outputs))
        if labels:
            return np.array([*card.classes, None], object)[np.where(missing, -1, outputs.argmax(axis=1))]
        outputs = outputs[:, 1:] if len(card.classes) == 2 else outputs
    outputs[missing] = np.nan
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
