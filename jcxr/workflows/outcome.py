"""What every job returns."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a job has to show: text for the terminal, and the inputs that failed."""

    text: str
    failures: Sequence[str] = ()
