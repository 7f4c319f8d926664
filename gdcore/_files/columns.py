"""Which columns a model uses, and where each file keeps them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

from gdcore._files.base import File, loosely
from gdcore._files.cells import UNDECODED, Kind, kind_of
from gdcore._files.layout import ENCODING_REMEDY
from gdcore._result import Result
from gdcore._sources.labels import level_name
from gdcore._sources.levels import Coding

# As pandas, Dask, Spark and readr name an unnamed index.
INDEX_NAMES = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|_c0|\.\.\.1")
REASONS = {Kind.TEXT: "text or dates", Kind.EMPTY: "empty"}


class Wishes(NamedTuple):
    """The columns that the user named."""

    target: str | None = None
    features: Sequence[str] | None = None
    weight: str | None = None
    categorical: Sequence[str] = ()
    exclude: Sequence[str] = ()
    by: Sequence[str] = ()
    clusters: Sequence[str] = ()
    absorb: Sequence[str] = ()


def position_in(file: File, name: str, remedy: str = "") -> int:
    """Find a column: by its exact name, or else whatever the spaces and letter case."""
    names, found = file.names, file.positions.get(loosely(name), [])
    if len(found) > 1 and len(found := [j for j in found if names[j] == name] or found) > 1:
        raise ValueError(f"{file.name} has {len(found)} columns named {name!r}. Rename them.")
    if not found:
        shown = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
        remedy = ENCODING_REMEDY if UNDECODED.search("".join(names)) else remedy
        raise ValueError(
            f"{file.name} has no column {name!r}. Its columns are {shown}. {remedy}".strip()
        )
    return found[0]


def by_position(file: File) -> dict[str, str]:
    """The file's names, under those that its columns would have without a header."""
    return {f"column{j}": name for j, name in enumerate(file.names[: len(file.kinds)], 1)}


@dataclass(slots=True)
class Roles:
    """Column names by role. `levels` has a key for each categorical input."""

    inputs: list[str]
    target: str | None = None
    weight: str | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    without_baseline: str | None = None  # the category whose first level stands in for an intercept
    left_out: dict[str, str] = field(default_factory=dict)
    watched: list[str] = field(default_factory=list)  # left out on the evidence of the head alone
    guessed: set[str] = field(default_factory=set)  # taken on that evidence
    kept: Sequence[str] = ()  # passed on as they are; in a fit, the labels of groups
    clusters: Sequence[str] = ()  # which may have another role too
    absorbed: Sequence[str] = ()

    @classmethod
    def choose(cls, files: list[File], wishes: Wishes, proven: dict[str, Kind]) -> Self:
        """Fill in what the user left open: the last numeric column, fitted on the others.

        `proven` holds the kinds that a whole reading has shown.
        """
        first, reasons = files[0], _reasons_to_skip(files, proven)

        def spelt(name: str) -> str:
            file = next((file for file in files if loosely(name) in file.positions), first)
            return file.names[position_in(file, name)]

        target, weight = (None if n is None else spelt(n) for n in (wishes.target, wishes.weight))
        levels: dict[str, list[str]] = {spelt(name): [] for name in wishes.categorical}
        inputs = [spelt(name) for name in wishes.features or ()]
        excluded = {name if name in reasons else spelt(name) for name in wishes.exclude}
        by = [spelt(name) for name in wishes.by]
        clusters = [spelt(name) for name in wishes.clusters]
        absorbed = [spelt(name) for name in wishes.absorb]
        taken = {target, weight, *inputs, *levels, *excluded, *by, *clusters, *absorbed}
        free = [name for name, reason in reasons.items() if not reason and name not in taken]
        guessed = set(free)
        if target is None:
            if not free:
                raise ValueError(
                    f"{first.name} has no numeric column to be the target. Name one (--target)."
                )
            target = free.pop()
        if wishes.features is None:
            chosen = {*free, *levels}
            inputs = [name for name in reasons if name in chosen]
        inputs += [name for name in levels if name not in inputs]

        roles = cls(inputs, target, weight, levels, guessed=guessed, kept=by, clusters=clusters)
        roles.absorbed = absorbed
        if wishes.target is None or wishes.features is None:
            skipped = {name: why for name, why in reasons.items() if why and name not in taken}
            doubted = (name for name, why in skipped.items() if why in REASONS.values())
            roles.watched = [name for name in doubted if name not in proven]
            roles.left_out = {
                UNDECODED.sub("\ufffd", name): why
                for name, why in skipped.items()
                if not (why == "empty" and re.fullmatch(r"column\d+", name))
            }
        roles._check(first, excluded)
        return roles

    def _check(self, file: File, excluded: set[str]) -> None:
        used = [*self.inputs, self.target or "", self.weight or "", *self.kept]
        if not self.inputs:
            raise ValueError(
                f"{file.name} has no numeric column to predict {self.target!r} from. Check the "
                "delimiter (--delimiter), or name text columns with --categorical."
            )
        if repeated := [name for name, n in Counter([*used, *excluded]).items() if n > 1]:
            raise ValueError(
                f"column {repeated[0]!r} has two roles; name it once, as target, weight, feature, "
                "group or excluded"
            )
        if undecoded := next(filter(UNDECODED.search, used), None):
            raise ValueError(f"{file.name}: the name {undecoded!r} is not text. {ENCODING_REMEDY}")

    @classmethod
    def of_model(cls, model: Result, file: File, others: Sequence[str] = ()) -> Self:
        """The inputs of a model. Without names on either side, they go by position.

        `others` are columns that have another use.
        """
        features, absorbed = model.feature_names or (), list(model.fixed_effects or ())
        if model.n_file_columns == len(file.kinds):
            absorbed = [by_position(file).get(name, name) for name in absorbed]
        others = [*others, *absorbed]
        inputs = list(Coding(features, model.categories).inputs)
        levels = [model.categories.get(name) for name in inputs]
        firsts = (n and level_name(i, n[0]) for i, n in zip(inputs, levels, strict=True))
        whole = next((k for k, first in enumerate(firsts) if first and first in features), None)
        names, n_inputs = file.names[: len(file.kinds)], len(inputs) or model.coef.shape[-1]
        has_names = bool(inputs) and model.n_file_columns is None
        if not (has_names and file.header is not None) and len(names) != model.n_file_columns:
            reasons, taken = _reasons_to_skip([file], {}), set(map(loosely, others))
            rest = [name for name in names if loosely(name) not in taken]
            usable = [name for name in rest if not reasons[name]]
            inputs = next((some for some in (names, rest) if len(some) == n_inputs), usable)
            if len(inputs) != n_inputs:
                raise ValueError(
                    f"without names on both sides, columns go by position; but the model takes "
                    f"{n_inputs} and {file.name} has {len(inputs)} numeric ones"
                )
        elif not has_names:  # laid out like the file that was fitted
            own_names = by_position(file)
            inputs = [own_names.get(name, name) for name in inputs]
        return cls(
            inputs,
            levels={name: v for name, v in zip(inputs, levels, strict=False) if v},
            without_baseline=None if whole is None else inputs[whole],
            absorbed=absorbed,
        )


def _reasons_to_skip(files: list[File], proven: dict[str, Kind]) -> dict[str, str | None]:
    """Every column of any file, with why the defaults pass over it. Partitions come first."""
    reasons: dict[str, str | None] = {}
    for key in dict.fromkeys(key for file in files for key in file.names[len(file.kinds) :]):
        values = {file.partitions.get(key) for file in files}
        kinds = {kind_of(value or "") for value in values}
        is_constant = len(values - {None}) == 1
        reasons[key] = "one value" if is_constant else "text" if Kind.TEXT in kinds else None
    seen: set[str] = set()
    for file in files:
        if file is not files[0] and file.header in (None, files[0].header):
            continue
        for j, (name, kind) in enumerate(zip(file.names, file.kinds, strict=False)):
            if not (seen and loosely(name) in seen):
                kind = proven.get(name, kind)
                is_index = kind is not Kind.EMPTY and _is_index(file, j)
                reason = "an index" if is_index else REASONS.get(kind)
                # Of two columns with one name, a numeric one counts.
                reasons[name] = reason and reasons.get(name, reason)
        seen.update(file.positions)
    return reasons


def _is_index(file: File, j: int) -> bool:
    if file.header is None:
        return False
    name = file.header[j]
    is_leading = not any(islice(file.header, j + 1))
    return is_leading or name in file.index_names or bool(INDEX_NAMES.fullmatch(name))
