"""X, y and the weights, checked against each other, with any incomplete rows marked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gdcore._sources.clusters import Clusters
from gdcore._sources.coded import Coded
from gdcore._sources.frames import Frame, as_one_array, is_frame, labels_of
from gdcore._sources.inputs import as_numbers, storage_eps
from gdcore._sources.intake import Intake
from gdcore._sources.labels import Labels, has_method, require_rows_in_step, rows_as_frame
from gdcore._sources.levels import Coding, Survey
from gdcore._sources.missing import gaps_among, unmasked
from gdcore._sources.row_labels import (
    Numbered,
    named_columns,
    numbered,
    refuse_gaps,
    without_columns,
)
from gdcore._sources.series import holds_labels, is_blank
from gdcore._sources.sparse import as_csr, is_sparse
from gdcore._sources.ways import as_several, numbered_ways
from gdcore._typing import EPS, Array, PerColumn


class Arguments:
    """X is an array, a `Frame`, a `Coded` matrix or compressed rows."""

    feature_labels: Labels | None = None
    target_labels: Labels | None = None
    kept: Array | None = None  # which rows are complete, unless all are or they must be
    clusters: Clusters | None = None  # of the rows that are kept
    absorbed: Sequence[Numbered] = ()
    storage_eps: PerColumn

    def __init__(
        self,
        X: Any,
        y: Any,
        weights: Any,
        n_threads: int,
        has_target: bool = True,
        features: Labels | None = None,
        targets: Labels | None = None,
        intake: Intake | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        require_rows_in_step(X=X, y=y, sample_weight=weights)
        features = intake.coding if intake and features is None else features
        for name, given in labels.items() if labels else ():
            for way in as_several(name, given):
                require_rows_in_step(X=X, y=y, **{name: way})
        if intake and (intake.clusters or intake.absorb):
            X, in_columns = _without_labels(X, intake, features)
            labels = {**(labels or {}), **in_columns}
        if drops_missing := intake and intake.drops_missing:
            X, y, weights = map(unmasked, (X, y, weights))
        self.X = self._features(rows_as_frame(X, features), features, intake, n_threads)
        self.n_rows = self.X.shape[0]
        self.y = self._targets(rows_as_frame(y, targets), targets) if has_target else None
        self.weights = None if weights is None else self._weights(weights)
        if drops_missing or labels:
            self._take_rows(labels or {}, bool(drops_missing))

    @property
    def has_levels(self) -> bool:
        """Whether X has categorical columns."""
        return type(self.X) is Frame and bool(self.X.labelled or self.X.coding)

    @property
    def has_blank_column(self) -> bool:
        """Whether X is a frame with a column that may hold text in other rows."""
        if type(self.X) is Frame:
            return self.X.has_blank_column()
        has_cells = self.feature_labels is not None and self.n_rows > 0
        return has_cells and any(map(is_blank, self.X.T))

    def survey(self) -> Survey:
        """The levels of the rows that have a say in a fit."""
        if type(self.X) is not Frame:
            return Survey(list(map(str, self.feature_labels or ())), {}, self.n_rows)
        return self.X.survey(self._counts())

    def code(self, intake: Intake | None, label: str) -> None:
        """By the levels that were wanted, or else by its own."""
        coding = self.X.coding
        if coding is None:
            coding = self.survey().coding(not intake or intake.has_intercept)
        self.X.code(coding, self.kept, self._counts(), label)
        self.feature_labels, self.storage_eps = coding, self.X.storage_eps

    def _counts(self) -> Array | None:
        if self.weights is None or self.y is None:
            return self.kept
        return self.weights != 0 if self.kept is None else self.kept & (self.weights != 0)

    def _features(
        self, X: Any, wanted: Labels | None, intake: Intake | None, n_threads: int
    ) -> Any:
        categorical = intake.categorical if intake else None
        if has_method(type(X), "to_frame") and _has_levels(X, wanted, categorical):
            X = X.to_frame(wanted.inputs[0] if isinstance(wanted, Coding) else X.name or "x0")
        if is_frame(X):
            labels = labels_of("X", X)
            is_as_it_comes = not categorical and (wanted is None or wanted == labels)
            array = as_one_array(X) if labels and is_as_it_comes else None
            array = array if labels else np.empty((len(X), 0))
            if array is None:
                frame = Frame("X", X, wanted, categorical)
                self.feature_labels = frame.labels
                self.storage_eps = EPS if frame.labelled else frame.storage_eps
                return frame
            X, self.feature_labels = array, labels or None
        elif categorical:
            raise TypeError(f"categorical names columns of a frame, but X is a {type(X).__name__}")
        if type(X) is Coded or type(X) is Frame:  # taken from a table
            self.storage_eps = EPS
            return X
        if is_sparse(X):
            self.storage_eps = storage_eps(X.dtype)
            return as_csr(X, n_threads)
        X = as_numbers("X", X)
        self.storage_eps = storage_eps(X.dtype)
        return X if X.ndim == 2 else X[:, None]

    def _targets(self, y: Any, wanted: Labels | None) -> Array:
        if is_frame(y):
            frame = Frame("y", y, wanted)
            y, self.target_labels = frame.toarray(), frame.labels
        array = self._one_per_row("y", y)
        if array.ndim == 2 and not array.shape[1]:
            raise ValueError("y has no columns; a fit needs at least one target")
        return array

    def _weights(self, weights: Any) -> Array:
        if np.isscalar(weights):
            weights = np.broadcast_to(np.asarray(weights), self.n_rows)
        weights = self._one_per_row("sample_weight", weights)
        if weights.ndim != 1:
            raise ValueError(f"sample_weight must be one-dimensional; got shape {weights.shape}")
        return weights

    def _one_per_row(self, name: str, values: Any) -> Array:
        array = as_numbers(name, values)
        if len(array) != self.n_rows:
            raise ValueError(
                f"X has {self.n_rows} rows but {name} has {len(array)}; they must be equal, "
                "with one row per sample"
            )
        return array

    def _take_rows(self, labels: Mapping[str, Any], drops_missing: bool) -> None:
        ways = {name: numbered_ways(name, given, self.n_rows) for name, given in labels.items()}
        gaps = gaps_among(self.X, self.y, self.weights) if drops_missing else None
        for name, codes in ((key, codes) for key, own in ways.items() for _, codes in own):
            if gaps is not None:
                gaps |= codes < 0
            elif codes.min(initial=0) < 0:
                refuse_gaps(name, codes < 0, 'Pass missing="drop"')
        self.absorbed = ways.get("absorb", ())
        clusters = ways.get("clusters")
        if gaps is not None and gaps.any():
            self.kept = kept = ~gaps
            clusters = clusters and [_in_use(labels, codes[kept]) for labels, codes in clusters]
            self.absorbed = [_in_use(labels, codes[kept]) for labels, codes in self.absorbed]
        self.clusters = Clusters.of(clusters) if clusters else None


def _has_levels(series: Any, wanted: Labels | None, categorical: Any) -> bool:
    return bool(categorical) or isinstance(wanted, Coding) or holds_labels(series)


def _in_use(labels: Array, codes: Array) -> Numbered:
    used, codes = numbered(codes)
    return labels[used], codes


def _without_labels(X: Any, intake: Intake, wanted: Labels | None) -> tuple[Any, dict[str, Any]]:
    """A column of labels is a feature only if it is also named as categorical."""
    named = {name: columns for name, columns in intake.label_columns.items() if columns}
    labels = {name: named_columns(X, columns, name) for name, columns in named.items()}
    left_out = {column for columns in named.values() for column in columns}
    left_out -= set(intake.categorical or ())
    return without_columns(X, list(left_out)) if left_out and not wanted else X, labels
