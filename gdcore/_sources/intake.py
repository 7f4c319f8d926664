"""The options that say how a table's rows and columns are to be taken."""

from typing import Any, NamedTuple, Self

from gdcore import _options
from gdcore._sources.clusters import require_few_ways


class Intake(NamedTuple):
    """Where there is none, text is refused unless a model brings its levels."""

    has_intercept: bool = True
    categorical: tuple[str, ...] = ()
    drops_missing: bool = False
    cluster_names: tuple[str, ...] = ()  # columns of X
    has_clusters: bool = False

    @classmethod
    def of(
        cls,
        has_intercept: bool,
        categorical: Any = (),
        missing: Any = "raise",
        clusters: Any = None,
    ) -> Self:
        """Check the options. `clusters` may be labels, which are then not kept."""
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
        names = tuple(map(str, names))
        return cls(has_intercept, names, drops_missing, tuple(cluster_names), clusters is not None)


PLAIN = Intake()
