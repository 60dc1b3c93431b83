"""Tries changes to rows, and keeps the smallest that worked. No attack reports a result in any other way."""

import numpy as np

from louver.assessment.inputs import Inputs
from louver.assessment.subjects import View
from louver.inference.classifiers.tensors import Array


class Trials:
    """Changes are in `units`. `least` is the smallest possible one that has fooled the model on each row."""

    def __init__(self, view: View, inputs: Inputs, units: Array, rows: Array, truth: Array) -> None:
        self.view, self.inputs, self.units, self.rows, self.truth = view, inputs, units, rows, truth
        self.least = np.full(len(rows), np.inf)

    def changed(self, which: Array, changes: Array) -> Array:
        return self.inputs.settled(self.rows[which], self.rows[which] + changes * self.units)

    def change_to(self, which: Array, rows: Array) -> Array:
        return np.asarray(
            np.nan_to_num(rows - self.rows[which]) / np.where(self.units > 0, self.units, np.inf)
        )

    def fools(self, which: Array, changes: Array) -> Array:
        """Whether each change gets its row a wrong class. To abstain is not to be fooled."""
        if not len(which):
            return np.zeros(0, bool)
        tried = self.changed(which, changes)
        labels, sizes = self.view.labels(tried), np.abs(self.change_to(which, tried)).max(axis=1)
        fooled = (labels != self.truth[which]) & (labels >= 0)
        np.minimum.at(self.least, which[fooled], sizes[fooled])
        return np.asarray(fooled)

    def ended(self) -> Array:
        """Gives `least`, and resets it for the next attack."""
        least, self.least = self.least, np.full(len(self.rows), np.inf)
        return least
