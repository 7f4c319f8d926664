"""The options that say how a table's rows and columns are to be taken."""

from typing import Any, NamedTuple

from gdcore import _options
from gdcore._sources.clusters import require_few_ways
from gdcore._sources.levels import Coding
from gdcore._sources.ways import column_names


class Intake(NamedTuple):
    """Where there is none, text is refused unless a model brings its levels."""

    has_intercept: bool = True
    categorical: tuple[str, ...] | None = ()  # None refuses text too
    drops_missing: bool = False
    # If these are given: the columns of X that hold the labels, or none if they come apart.
    clusters: tuple[str, ...] | None = None
    absorb: tuple[str, ...] | None = None
    coding: Coding | None = None  # found beforehand, for rows that come in several tables

    @classmethod
    def of(
        cls,
        has_intercept: bool,
        categorical: Any = (),
        missing: Any = "raise",
        clusters: Any = None,
        absorb: Any = None,
    ) -> Intake:
        """Check the options. `clusters` and `absorb` may be labels, which are then not kept."""
        is_plain = type(categorical) is tuple and not categorical and clusters is absorb is None
        if is_plain and has_intercept is True and type(missing) is str and missing == "raise":
            return PLAIN
        is_one = isinstance(categorical, (str, int))
        names = [categorical] if is_one else [] if categorical is None else categorical
        if not (hasattr(names, "__iter__") and all(isinstance(n, (str, int)) for n in names)):
            raise TypeError(f"categorical must hold names of columns; got {categorical!r}")
        clusters, absorb = (None if a is None else column_names(a) for a in (clusters, absorb))
        require_few_ways(len(clusters or ()))
        drops_missing = _options.choice("missing", missing, ("raise", "drop")) == "drop"
        has_intercept = bool(has_intercept) or absorb is not None
        return cls(has_intercept, tuple(map(str, names)), drops_missing, clusters, absorb)

    @property
    def label_columns(self) -> dict[str, tuple[str, ...]]:
        """Those of each argument that is given."""
        pairs = ("clusters", self.clusters), ("absorb", self.absorb)
        return {argument: names for argument, names in pairs if names is not None}

    @property
    def takes_rows_as_they_are(self) -> bool:
        """Whether it has nothing to do for an array."""
        return not (self.categorical or self.drops_missing or self.label_columns)


PLAIN = Intake()
