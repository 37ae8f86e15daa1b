"""How a panel is described, whatever the store."""

from dataclasses import dataclass

RATE = "operations_per_second"


@dataclass(frozen=True)
class Value:
    """A value of each target, combined over the series that share a line."""

    label: str
    type: str = "gauge"
    across: str = "sum"
    over_time: str = "mean"
    of: str = ""  # one reserved target; by default, the chosen targets


@dataclass(frozen=True)
class Ratio:
    """One rate's total over another's: the ratios that hosts send do not add up."""

    above: str
    below: str
    scale: int = 1


@dataclass(frozen=True)
class Line:
    """A line for each "host" or "target", or one line with a name of its own."""

    what: Value | Ratio
    by: str = ""
    name: str = ""


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    description: str
    lines: list[Line]
