"""What a cell of text is. The patterns serve Python on a file's head, and SQL on its body."""

import re
from enum import Enum
from functools import lru_cache

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?")
SPACES = " \t\u00a0\u202f"

# Anything that a person would call a number, even if it cannot be read as one.
NUMBER_LIKE = (
    rf"[-+−(]?[$€£¥]?[{SPACES}]*[-+−]?(\d+([.,'’{SPACES}]\d{{3}})*([.,]\d*)?|[.,]\d+)"
    rf"([eEdD][-+−]?\d+)?[{SPACES}]*[%$€£]?\)?-?"
)
# With the decimal mark written as a point, and any other mark as a comma.
GROUPED = rf"[-+]?[1-9]\d{{0,2}}([,'’{SPACES}]\d{{3}})+(\.\d*)?"
EITHER_MARK = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"

_NUMBER_LIKE = re.compile(NUMBER_LIKE)


class Kind(Enum):
    """Of a cell or, by majority, of a column."""

    NUMBER = "number"
    TEXT = "text"
    EMPTY = "empty"


@lru_cache(4096)
def kind_of(cell: str) -> Kind:
    """Missing, a number, or text."""
    cell = cell.strip(SPACES)
    if _NUMBER_LIKE.fullmatch(cell):
        return Kind.NUMBER
    return Kind.EMPTY if cell.lower() in MISSING else Kind.TEXT


def decimal_mark_of(number: str) -> str | None:
    """The decimal mark that a number shows: "" if it has no mark, None if it could be either."""
    marks = [character for character in number if character in ".,"]
    if not marks:
        return ""
    if re.fullmatch(EITHER_MARK, number.strip(SPACES)):
        return None
    if marks.count(marks[-1]) > 1:  # only thousands repeat
        return "," if marks[-1] == "." else "."
    return marks[-1]


def sql_text(text: str) -> str:
    """A string literal."""
    return "'" + text.replace("'", "''") + "'"


def sql_trimmed(cell: str) -> str:
    """The cell without the spaces around it."""
    return f"trim(coalesce({cell}, ''), {sql_text(SPACES)})"


def sql_is_missing(cell: str) -> str:
    """Whether the cell stands for no value."""
    return f"lower({sql_trimmed(cell)}) IN ({', '.join(map(sql_text, MISSING))})"


def sql_number(cell: str, decimal: str | None) -> str:
    """The cell as a double: NaN if it is missing, and infinite if it is anything else.

    While the decimal mark is unknown, a cell with either mark is infinite too.
    """
    pointed = f"translate({cell}, ',.', '.,')" if decimal == "," else cell
    tidy = f"replace({sql_trimmed(pointed)}, '−', '-')"
    ungrouped = f"regexp_replace({tidy}, '[^-+.0-9]', '', 'g')"
    # DuckDB would read 1_0 as 10 and +-1 as -1.
    refused = [f"contains({cell}, '{mark}')" for mark in ("_" if decimal else "_.,")]
    refused.append(f"prefix({cell}, '+-')")
    # It works out the second argument of coalesce only for the cells that fail the first.
    return f"""CASE WHEN {" OR ".join(refused)} THEN 'inf'::DOUBLE
        ELSE coalesce(TRY_CAST({pointed} AS DOUBLE), CASE
            WHEN {sql_is_missing(cell)} THEN 'nan'::DOUBLE
            WHEN regexp_full_match({tidy}, {sql_text(GROUPED)}) THEN TRY_CAST({ungrouped} AS DOUBLE)
            ELSE coalesce(TRY_CAST({tidy} AS DOUBLE), 'inf'::DOUBLE) END) END"""


def sql_boolean_as_digit(cell: str) -> str:
    """The cell, with true as 1 and false as 0."""
    word = f"lower({sql_trimmed(cell)})"
    return f"CASE {word} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {cell} END"


def sql_label(cell: str) -> str:
    """The cell as a category, or NULL if it is missing. 3.0 is 3, and True is true."""
    label = rf"regexp_replace({sql_trimmed(cell)}, '^(-?\d+)(\.0+|,0)$', '\1')"
    return f"""CASE WHEN {sql_is_missing(cell)} THEN NULL
        WHEN lower({label}) IN ('true', 'false') THEN lower({label}) ELSE {label} END"""


def sql_vote(cell: str) -> str:
    """One for a number, minus one for text, and zero for a missing cell."""
    return f"""CASE WHEN {sql_is_missing(cell)} THEN 0
        WHEN regexp_full_match({sql_trimmed(cell)}, {sql_text(NUMBER_LIKE)}) THEN 1 ELSE -1 END"""
