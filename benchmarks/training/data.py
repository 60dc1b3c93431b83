"""The data sets, each split once into rows to train on and rows to score on, with what is public of them."""

import io
from pathlib import Path
from typing import Any, Final, NamedTuple

import pandas as pd

from benchmarks.peers import output, python_of
from testbed import PUBLIC_DATA, Unavailable

_ADULT: Final = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)


class DataSet(NamedTuple):
    """`few` are the columns for PCA. `targets` are the accuracies to reach, by epsilon."""

    name: str
    training: pd.DataFrame
    test: pd.DataFrame
    target: str
    few: list[str]
    targets: dict[float, float]

    def declared(self) -> dict[str, dict[str, Any]]:
        """Each column's exact range or values, as an owner who knew them would write them in a policy."""
        return {
            name: {"between": [float(column.min()), float(column.max())]}
            if column.dtype.kind in "if"
            else {"values": sorted(column.unique())}
            for name, column in self.training.items()
        }


def peer_python() -> Path:
    return python_of("diffprivlib", ["diffprivlib==0.6.6", "scikit-learn==1.6.1", "statsmodels==0.14.5"])


def adult() -> DataSet:
    """Census income (Becker and Kohavi, CC BY 4.0), in its published split."""
    if not (folder := PUBLIC_DATA / "adult").is_dir():
        raise Unavailable(f"{folder} was not found; set LOUVER_DATA to the folder of public data sets")
    names = _ADULT.split()
    training, test = (
        pd.read_csv(folder / f"adult.{part}", names=names, skipinitialspace=True, comment="|")
        for part in ("data", "test")
    )
    test["income"] = test["income"].str.rstrip(".")
    few = [names[position] for position in (0, 4, 10, 11, 12)]
    return DataSet("Adult", training, test, "income", few, {0.1: 82, 1: 84.2})


def fair() -> DataSet:
    """Fair's survey of 6,366 people ("A Theory of Extramarital Affairs", 1978), from statsmodels."""
    code = "from statsmodels.datasets import fair; print(fair.load_pandas().data.to_csv(index=False))"
    table = pd.read_csv(io.StringIO(output("statsmodels", [peer_python(), "-c", code])))
    table["affairs"] = table["affairs"].gt(0).map({False: "no", True: "yes"})
    table = table.sample(frac=1, random_state=0)
    return DataSet("Fair", table[2000:], table[:2000], "affairs", list(table)[:5], {})
