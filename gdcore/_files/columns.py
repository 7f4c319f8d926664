"""Which columns a model uses, and where each file keeps them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from gdcore._files.base import File, loosely
from gdcore._files.cells import Kind
from gdcore._result import Result

INDEX_NAMES = r"Unnamed: 0(\.\d+)?|_c0|\.\.\.1"  # as pandas, Spark and readr name an unnamed index


def position_in(file: File, name: str) -> int:
    """Find a column: by its exact name, or else whatever the spaces and letter case."""
    names, similar = file.names, file.positions.get(loosely(name), [])
    found = [j for j in similar if names[j] == name] or similar
    if len(found) > 1:
        raise ValueError(f"{file.path} has {len(found)} columns named {name!r}. Rename them.")
    if not found:
        shown = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
        raise ValueError(f"{file.path} has no column {name!r}. Its columns are {shown}.")
    return found[0]


def level_name(column: str, level: str) -> str:
    """The name of a category's 0/1 feature."""
    return f"{column}[{level}]"


@dataclass(slots=True)
class Roles:
    """Column names by role. `levels` has a key for each categorical input."""

    inputs: list[str]
    target: str | None = None
    weight: str | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    watched: list[str] = field(default_factory=list)  # left out on the evidence of the head alone

    @classmethod
    def choose(
        cls,
        file: File,
        target: str | None,
        features: Sequence[str] | None,
        weight: str | None,
        categorical: Sequence[str],
    ) -> Self:
        """Fill in what the user left open: the last numeric column, fitted on the others."""
        names = file.names

        def spelt(name: str) -> str:
            return names[position_in(file, name)]

        target, weight = (None if name is None else spelt(name) for name in (target, weight))
        levels: dict[str, list[str]] = {spelt(name): [] for name in categorical}
        inputs = [spelt(name) for name in features or ()]
        taken = {target, weight, *inputs, *levels}
        reasons = {j: _reason_to_skip(file, j) for j, name in enumerate(names) if name not in taken}
        free = [j for j, reason in reasons.items() if not reason]
        is_open = target is None or features is None

        if target is None:
            if not free:
                raise ValueError(
                    f"{file.path} has no numeric column to be the target. Name one (--target)."
                )
            target = spelt(names[free.pop()])
        if features is None:
            numeric = set(free)
            inputs = [spelt(name) for j, name in enumerate(names) if j in numeric or name in levels]
        inputs += [name for name in levels if name not in inputs]
        if not inputs:
            raise ValueError(
                f"{file.path} has no numeric column to predict {target!r} from. Check the "
                "delimiter (--delimiter), or name text columns with --categorical."
            )
        if repeated := [name for name, n in Counter([*inputs, target, weight]).items() if n > 1]:
            raise ValueError(
                f"column {repeated[0]!r} has two roles; use it once, as target, weight or feature"
            )

        skipped = {j: reason for j, reason in reasons.items() if reason and is_open}
        counts = Counter(names)
        watched = [
            names[j]
            for j, reason in skipped.items()
            if reason != "an index" and counts[names[j]] == 1
        ]
        is_named = [bool(name) for name in file.header or [""] * len(names)]
        left_out = {
            names[j]: reason for j, reason in skipped.items() if reason != "empty" or is_named[j]
        }
        return cls(inputs, target, weight, levels, left_out, watched)

    @classmethod
    def of_model(cls, model: Result, file: File) -> Self:
        """The inputs of a model. Without names on either side, they go by position."""
        coded = {
            level_name(name, level): name
            for name, levels in model.categories.items()
            for level in levels
        }
        inputs = list(dict.fromkeys(coded.get(name, name) for name in model.feature_names or ()))
        levels = [model.categories.get(name) for name in inputs]
        names, n_inputs = file.names, len(inputs) or model.coef.shape[-1]
        has_names = bool(inputs) and model.n_file_columns is None
        if not (has_names and file.header is not None) and len(names) != model.n_file_columns:
            usable = [n for j, n in enumerate(names) if not _reason_to_skip(file, j)]
            inputs = names if len(names) == n_inputs else usable
            if len(inputs) != n_inputs:
                raise ValueError(
                    f"without names on both sides, columns go by position; but the model takes "
                    f"{n_inputs} and {file.path} has {len(inputs)} numeric ones"
                )
        elif not has_names:  # laid out like the file that was fitted
            inputs = [names[int(name.removeprefix("column")) - 1] for name in inputs]
        return cls(inputs, levels={name: v for name, v in zip(inputs, levels, strict=False) if v})

    @property
    def feature_names(self) -> list[str]:
        """The inputs, with a category's later levels in its place."""
        return [
            feature
            for name in self.inputs
            for feature in (
                [level_name(name, v) for v in self.levels[name][1:]]
                if name in self.levels
                else [name]
            )
        ]


def _reason_to_skip(file: File, j: int) -> str | None:
    name = None if file.header is None else file.header[j]
    is_leading = file.header is not None and not any(islice(file.header, j + 1))
    if is_leading or name in file.index_names or re.fullmatch(INDEX_NAMES, name or ""):
        return "empty" if file.kinds[j] is Kind.EMPTY else "an index"
    return {Kind.TEXT: "text or dates", Kind.EMPTY: "empty"}.get(file.kinds[j])
