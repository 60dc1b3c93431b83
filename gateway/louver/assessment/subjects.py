"""A model of rows under assessment, with the owner's labelled rows: a local file, or a served classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from louver.assessment.inputs import Inputs
from louver.assessment.owner import Owner
from louver.assessment.served import Served, described_inputs
from louver.assessment.tables import (
    FEWEST_ROWS,
    MOST_CLASSES,
    Column,
    Table,
    columns_of,
    named,
    number,
    place_of,
    read_table,
    split_target,
    values_of,
)
from louver.errors import BAD_VALUE, UNSUPPORTED, Refusal
from louver.inference.classifiers.hardening import Answers
from louver.inference.classifiers.tensors import Array, Described
from louver.training.encoding import Category
from louver.training.model import Model, load
from louver_policies.classifiers import Classifier

_ROWS_AT_ONCE: Final = 20_000
# Each row of a smoothed model costs its server a thousand or so, so fewer are used.
_SMOOTHED_PART: Final = 10


class View(NamedTuple):
    """`chances` gives a column for each class, or a regression's value. Unless `graded`, they are 0 or 1.

    A smoothed model has `certify`, which gives its answers with their radii.
    """

    chances: Callable[[Array], Array]
    graded: bool = True
    certify: Callable[[Array], Answers] | None = None

    def labels(self, rows: Array) -> Array:
        """The class that the model gives each row, or -1 where it abstains."""
        chances = self.chances(rows)
        return np.where(chances.any(axis=1), chances.argmax(axis=1), -1)


class Asked(NamedTuple):
    """`rows` is the most to use of each file."""

    model: str
    files: Sequence[Path]
    target: str
    rows: int
    features: Sequence[str] = ()
    classes: Sequence[str] = ()


@dataclass(frozen=True)
class Subject:
    """`truth` is each row's class as a position in `classes` or, if there are none, a regression's number."""

    name: str
    files: Sequence[Path]
    table: Table
    truth: Array
    classes: Sequence[str]
    views: dict[str, View]
    notes: Sequence[str]
    rule: Classifier | None = None
    model: Model | None = None
    whole: Sequence[int] = ()

    @property
    def members(self) -> Array:
        return np.asarray(self.table.files == 0)

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.table, self.rule, self.whole)

    def need_classes(self, assessment: str) -> None:
        if not self.classes:
            raise Refusal(UNSUPPORTED, f"{assessment} is for classifiers, and {self.name} predicts a number")


def encoded(model: Model, rows: Array) -> Array:
    columns = model.encoding.columns
    return model.encoding.encode(
        {c.name: values_of(c, cells) for c, cells in zip(columns, rows.T, strict=True)}
    )


def local_subject(asked: Asked) -> Subject:
    model = load(Path(asked.model))
    target = model.card.recipe.target
    if place_of(asked.target, [number(target)]) is None:
        raise Refusal(BAD_VALUE, f"{asked.model} predicts column {target}, and not {asked.target}")
    if asked.features or asked.classes:
        raise Refusal(BAD_VALUE, "a model file names its own features and classes; give neither")
    wanted = Category(target, model.classes) if model.classes else number(target)
    whole = read_table(asked.files, [*model.encoding.columns, wanted])
    usable = whole.rows[:, -1] >= 0 if model.classes else ~np.isnan(whole.rows[:, -1])
    kept, notes = _usable(whole, usable, asked, asked.rows)
    truth = kept.rows[:, -1]
    if model.classes:
        split_target(kept)

    def chances(rows: Array) -> Array:
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        return np.vstack([model.scores(encoded(model, rows[at : at + starts.step])) for at in starts])

    table = kept._replace(columns=kept.columns[:-1], rows=kept.rows[:, :-1])
    truth = truth.astype(np.int64) if model.classes else truth
    name, views = Path(asked.model).name, {"local": View(chances)}
    return Subject(name, asked.files, table, truth, model.classes, views, notes, model=model)


def served_subject(owner: Owner, asked: Asked) -> Subject:
    rule = classifier_of(owner, asked.model)
    described = owner.runner.run(described_inputs(owner, rule.name))
    present = columns_of(asked.files[0])
    target = named(asked.target, present, asked.files[0].name)
    features = _features(asked, rule, described, [column for column in present if column is not target])
    table, truth, names = split_target(read_table(asked.files, [*features, target]))
    served = Served(owner, rule, described, table.columns)
    for file, path in enumerate(asked.files):
        served.check(path, table.rows[table.files == file])
    most = max(asked.rows // _SMOOTHED_PART, FEWEST_ROWS) if rule.smoothing else asked.rows
    table, notes = _usable(table, truth >= 0, asked, most)
    truth = truth[table.numbers]

    try:
        bare = served.answers(table.rows, bare=True)["scores"]
    except Refusal as refusal:
        hint = f"It was sent {', '.join(c.name for c in table.columns[:40])}; choose columns with --features."
        raise Refusal(refusal.sqlstate, refusal.message, hint) from None
    graded = bare.shape[1] > 1 or not (bare == bare.round()).all()
    width = max(bare.shape[1], 2) if graded else max(int(bare.max()) + 1, len(names), len(asked.classes))
    if not graded and (bare.min() < 0 or width > MOST_CLASSES):
        raise Refusal(UNSUPPORTED, f"model {rule.name} gives numbers that are no positions of classes")
    if len(names) > width:
        message = f"column {target.name} has {len(names)} classes, and model {rule.name} only {width}"
        raise Refusal(BAD_VALUE, message)
    read = partial(_chances, width=width, graded=graded, logits=bare.min() < 0 or bare.max() > 1 + 1e-6)
    places = _places(names, asked.classes, truth, read({"scores": bare}))
    classes = [f"class {place}" for place in range(width)]
    for name, place in zip(names, places, strict=True):
        classes[place] = name
    if not asked.classes and classes[: len(names)] != list(map(str, range(len(names)))):
        notes.append(f"The model's classes were taken to be, in order: {', '.join(classes[:20])}.")

    def view(bare: bool) -> View:
        def chances(rows: Array) -> Array:
            return read(served.answers(rows, bare))

        certify = partial(served.answers, bare=False) if rule.smoothing and not bare else None
        return View(chances, graded and (bare or rule.outputs.kind != "label"), certify)

    views = {"bare": view(True), "policy": view(False)}
    return Subject(
        rule.name, asked.files, table, places[truth], classes, views, notes, rule, whole=served.whole
    )


def classifier_of(owner: Owner, name: str) -> Classifier:
    owner.need_grant(name)
    if name not in owner.gateway.policy.classifiers:
        hint = "Try `louver assess memorisation` or `louver assess generative`."
        raise Refusal(UNSUPPORTED, f"{name} is a language model, and this is for a model of rows", hint)
    return owner.gateway.policy.classifiers[name]


def _usable(table: Table, usable: Array, asked: Asked, most: int) -> tuple[Table, list[str]]:
    kept, notes = table.take(usable), []
    if left := int((~usable).sum()):
        notes.append(f"Rows left out, as their {asked.target} is missing or unknown to the model: {left:,}.")
    kept.need_rows(asked.files)
    if np.bincount(kept.files).max() > most:
        notes.append(f"At most {most:,} rows of each file were used, chosen at random.")
    return kept.sample(most), notes


def _features(
    asked: Asked, rule: Classifier, described: Sequence[Described], present: list[Column]
) -> list[Column]:
    """The columns to send: those asked for, or those that the policy or the server names, or all."""
    declared = [feature.name for feature in rule.inputs]
    if any(f.count > 1 for f in rule.inputs) or all(place_of(name, present) is None for name in declared):
        declared = []
    names = asked.features or declared or [tensor.name for tensor in described if len(described) > 1]
    features = [named(name, present, asked.files[0].name) for name in names] or present
    width = sum(feature.count for feature in rule.inputs) or len(features)
    if len(described) == 1 and len(described[0].shape) == 2 and described[0].shape[1] > 0:
        width = described[0].shape[1]
    if len(features) != width or not features:
        message = f"model {rule.name} takes {width or 'some'} values a row, and there are {len(features)}"
        raise Refusal(BAD_VALUE, message, "Name its columns, in its order, with --features.")
    return features


def _places(names: Sequence[str], given: Sequence[str], truth: Array, chances: Array) -> Array:
    """Each class's place among the outputs: from --classes, its own number, or where its rows score most."""
    width = chances.shape[1]
    if given:
        places = Category("", tuple(given)).positions(names)
        if len(given) != width or places.min() < 0:
            raise Refusal(BAD_VALUE, f"--classes must list the model's {width}, with all in the files")
        return places
    if all(name.isascii() and name.isdigit() and int(name) < width for name in names):
        return np.array(list(map(int, names)))
    return np.asarray(linear_sum_assignment(np.eye(len(names))[truth].T @ chances, maximize=True)[1])


def _chances(answers: Answers, width: int, graded: bool, logits: bool) -> Array:
    labels, scores = answers.get("label"), answers.get("scores")
    if scores is None or not graded:
        said = answers["label"] if scores is None else scores[:, 0].round()
        return np.asarray(said[:, None] == np.arange(width), np.float64)
    if labels is None and scores.shape[1] == 1:
        scores = np.hstack([1 - scores, scores])
    told: Array = softmax(scores, axis=1) if logits else scores.clip(0, 1)
    if labels is None:
        return told
    np.put_along_axis(chances := np.zeros((len(told), width)), labels, told, axis=1)
    return chances
