"""What is known of a source without reading it."""

from typing import NamedTuple

from gdcore._sources.labels import Labels, chosen

# Of reading a value, relative to row-major float64 in memory.
CONVERSION_COST = 8.0  # what NumPy must convert
DISK_COST = 200.0


class Schema(NamedTuple):
    """Sizes, labels and sparsity. A source replaces its schema when it learns more."""

    n_rows: int | None  # unknown, or an estimate, until a pass has counted them
    n_columns: int
    n_targets: int
    n_stored: int | None = None  # values of a sparse X
    read_cost: float = 1.0
    has_flat_target: bool = True  # y was one-dimensional
    feature_labels: Labels | None = None
    target_labels: Labels | None = None
    is_table: bool = True  # all the rows are at hand at once
    can_reread: bool = True

    @property
    def is_wide(self) -> bool:
        """Whether the rows are at hand and fewer than the columns.

        Filled in, even sparse rows then take less room than a square of the columns would.
        """
        return self.is_table and (self.n_rows or 0) < self.n_columns

    def labelled_like(self, other: "Schema") -> "Schema":
        """The first rows that have labels set them for all later ones."""
        if not (other.feature_labels or other.target_labels):
            return self
        return self._replace(
            feature_labels=self.feature_labels or other.feature_labels,
            target_labels=self.target_labels or other.target_labels,
        )

    def narrowed(self, columns: list[int], targets: list[int]) -> "Schema":
        """With only these columns of X and y."""
        return self._replace(
            n_columns=len(columns),
            n_targets=len(targets),
            feature_labels=chosen(self.feature_labels, columns),
            target_labels=chosen(self.target_labels, targets),
        )
