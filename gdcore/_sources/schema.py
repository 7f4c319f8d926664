"""Schemas that follow from others, and the cost of reading each kind of source."""

from _gdcore import Schema
from gdcore._sources.labels import chosen

CONVERSION_COST = 8.0  # what NumPy must convert
DISK_COST = 200.0


def labelled_like(schema: Schema, other: Schema) -> Schema:
    """The first rows that have labels set them for all later ones."""
    if not (other.feature_labels or other.target_labels):
        return schema
    return schema.replace(
        feature_labels=schema.feature_labels or other.feature_labels,
        target_labels=schema.target_labels or other.target_labels,
    )


def narrowed(schema: Schema, columns: list[int], targets: list[int]) -> Schema:
    """With only these columns of X and y."""
    return schema.replace(
        n_columns=len(columns),
        n_targets=len(targets),
        feature_labels=chosen(schema.feature_labels, columns),
        target_labels=chosen(schema.target_labels, targets),
    )
