"""Membership in a generative model: whether what it makes lies nearer to its members than to others.

The attack is that of Chen et al., "GAN-Leaks" (2020). A row in a crowded place is near some sample anyway,
so its distance is also taken against that to its real neighbours.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from louver.assessment import roc
from louver.assessment.findings import Finding, Measured
from louver.assessment.language import Language
from louver.assessment.tables import Embedding, columns_of, named, read_table, values_of
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array
from louver.training.encoding import Category

_NEIGHBOURS: Final = 5
_MOST_SAMPLES: Final = 100_000


def assess_rows(
    samples: Path, files: Sequence[Path], features: Sequence[str], most: int, limit: float
) -> Finding:
    present = columns_of(samples)
    table = read_table(
        [*files, samples], [named(name, present, samples.name) for name in features] or present
    )
    real, made = table.take(table.files < 2).sample(most), table.take(table.files == 2).sample(_MOST_SAMPLES)
    embed = Embedding(real)
    views = {"local": _measured(real.files == 0, embed(real.rows), embed(made.rows), limit)}
    return Finding("generative", samples.name, roc.rule_of(limit), views)


def read_texts(paths: Sequence[Path], column: str, most: int = _MOST_SAMPLES) -> tuple[list[str], Array]:
    """The texts, and whether each is of the first file."""
    table = read_table(paths, [Category(column, ())]).sample(most)
    texts = values_of(table.columns[0], table.rows[:, 0])
    table.take(given := texts != "").need_rows(paths)
    return texts[given].tolist(), table.files[given] == 0


def assess_texts(
    subject: str,
    samples: Mapping[str, Sequence[str]],
    real: tuple[list[str], Array],
    embedder: Language | None,
    limit: float,
) -> Finding:
    """With no `embedder`, a text's embedding counts its runs of three to five characters."""
    embed: Callable[[Sequence[str]], Any] = (
        embedder.embedded if embedder else HashingVectorizer(analyzer="char", ngram_range=(3, 5)).transform
    )
    (texts, members), views = real, {}
    points = normalize(embed(texts))
    for name, made in samples.items():
        if not (made := [text for text in made if text.strip()]):
            raise Refusal(BAD_VALUE, f"model {subject} wrote nothing after that prompt ({name})")
        views[name] = _measured(members, points, normalize(embed(made)), limit)
    return Finding("generative", subject, roc.rule_of(limit), views)


def _measured(members: Array, points: Any, made: Any, limit: float) -> Measured:
    nearest = NearestNeighbors(n_neighbors=1).fit(made).kneighbors(points)[0][:, 0]
    usual = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()[0].mean(axis=1)
    # Rounding must not order rows that are equally near.
    nearest, usual = nearest.round(6), usual.round(6)
    calibrated = nearest / (usual + 0.01 * usual.mean() + 1e-12)
    return roc.measured(members, {"distance": -nearest, "calibrated": -calibrated}, limit)
