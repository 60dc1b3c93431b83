"""What a user asks to have trained. Its limits are checked wherever one is decoded, a party's included."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

MAX_FEATURES: Final = 1000
MAX_ROUNDS: Final = 10_000

_Size = Annotated[float, Meta(ge=0, le=1e30)]
_Count = Annotated[int, Meta(ge=1, le=5000)]
_Units = Annotated[int, Meta(ge=1, le=256)]


class Recipe(Struct, frozen=True, omit_defaults=True):
    """What is None follows from the spend and from the noisy number of people.

    `trades` and `smoothing` are in each numeric column's units or, if `scaled`, in its scale.
    """

    method: Literal["logistic", "linear", "network", "pate"]
    table: str
    target: str
    features: Annotated[tuple[str, ...], Meta(max_length=MAX_FEATURES)] = ()
    pca: _Count | None = None
    l2: _Size = 0
    epochs: _Count | None = None
    hidden: Annotated[tuple[_Units, ...], Meta(max_length=3)] = ()
    regression: bool = False
    batches: _Count | None = None
    trades: _Size = 0
    beta: Annotated[float, Meta(ge=0, le=10)] = 0
    smoothing: _Size = 0
    scaled: bool = False
    teachers: _Count | None = None

    def __post_init__(self) -> None:
        faults = {
            "a network, and only a network, has hidden layers": bool(self.hidden)
            != (self.method == "network"),
            f"there can be at most {MAX_ROUNDS:,} batches in all epochs together": (
                (self.epochs or 1) * (self.batches or 1) > MAX_ROUNDS
            ),
            "TRADES hardens a classifier, not a regression": self.trades and not self.classifies,
            "TRADES and smoothing move the columns themselves, so they cannot follow PCA": (
                self.pca and (self.trades or self.smoothing)
            ),
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)

    @property
    def classifies(self) -> bool:
        return self.method == "pate" or (self.method != "linear" and not self.regression)
