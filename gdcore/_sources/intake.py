"""The options that say how a table's rows and columns are to be taken."""

from typing import Any, NamedTuple

from gdcore import _options
from gdcore._sources.clusters import require_few_ways
from gdcore._sources.levels import Coding


class Intake(NamedTuple):
    """Where there is none, text is refused unless a model brings its levels."""

    has_intercept: bool = True
    categorical: tuple[str, ...] | None = ()  # None refuses text too
    drops_missing: bool = False
    cluster_names: tuple[str, ...] = ()  # columns of X
    has_clusters: bool = False
    coding: Coding | None = None  # found beforehand, for rows that come in several tables

    @classmethod
    def of(
        cls,
        has_intercept: bool,
        categorical: Any = (),
        missing: Any = "raise",
        clusters: Any = None,
    ) -> Intake:
        """Check the options. `clusters` may be labels, which are then not kept."""
        is_plain = type(categorical) is tuple and not categorical and clusters is None
        if is_plain and has_intercept is True and type(missing) is str and missing == "raise":
            return PLAIN
        is_one = isinstance(categorical, (str, int))
        names = [categorical] if is_one else [] if categorical is None else categorical
        if not (hasattr(names, "__iter__") and all(isinstance(n, (str, int)) for n in names)):
            raise TypeError(f"categorical must hold names of columns; got {categorical!r}")
        cluster_names = [clusters] if isinstance(clusters, str) else clusters
        is_short = isinstance(cluster_names, (list, tuple)) and len(cluster_names) <= 3
        if not (is_short and all(isinstance(name, str) for name in cluster_names)):
            cluster_names = ()
        require_few_ways(len(cluster_names))
        drops_missing = _options.choice("missing", missing, ("raise", "drop")) == "drop"
        names, has_clusters = tuple(map(str, names)), clusters is not None
        return cls(bool(has_intercept), names, drops_missing, tuple(cluster_names), has_clusters)

    @property
    def takes_rows_as_they_are(self) -> bool:
        """Whether it has nothing to do for an array."""
        return not (self.categorical or self.drops_missing or self.has_clusters)


PLAIN = Intake()
