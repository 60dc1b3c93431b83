"""One difference between two policies."""

from dataclasses import dataclass
from typing import Literal

Effect = Literal["gain", "loss", "neither"]


@dataclass(frozen=True)
class Change:
    """`who` is such as `role support`. `where` are the tables or columns that `what` is true of."""

    who: str
    effect: Effect
    what: str
    where: tuple[str, ...] = ()

    @property
    def gain(self) -> bool:
        return self.effect == "gain"
