"""The unit that --only picks."""

from dataclasses import dataclass
from typing import Callable, Optional

from .model import Data, Row
from .servers import Lab


@dataclass(frozen=True)
class Experiment:
    name: str  # starts with its table's letter and a dot
    title: str
    measure: Callable[[Lab], list[Row]]
    data: Optional[Data] = None  # None if it starts servers of its own
