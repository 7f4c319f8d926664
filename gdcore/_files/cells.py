"""What a cell of text means."""

import math
import re
from enum import Enum
from functools import lru_cache

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", ".")
LEVELS_TOO = ("na", ".")  # among words, as North America is among regions
BOOLEANS = {"true": 1.0, "false": 0.0}
SPACES = " \t\u00a0\u202f"

CURRENCY = (
    r"[A-Z]{0,3}[$€£¥￥₹₩₽₺₪₫₱฿]|[kK]r\.?|zł|Kč|Ft|Rs\.?|Fr\.|"
    "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB"
)
UNIT = r"[kcm]m|[km]g|m[lLs]|[hk]Pa|kWh?|km/h|m/s|mph|lbs?|ft|ppm|°[CF]?"
AFFIX = rf"(?:[-+−()%{SPACES}]|{CURRENCY})*"
INDIAN = r"[1-9]\d?(?:,\d\d)+,\d{3}"
DIGITS = rf"(?:(?:{INDIAN}|\d+(?:[.,'’{SPACES}]\d{{3}})*)(?:[.,]\d*)?|[.,]\d+)"
EXPONENT = r"[eEdD][-+−]?\d{1,4}"
# Anything that a person would call a number, even if it cannot be read as one.
NUMBER_LIKE = (
    rf"(?:[<>≤≥~]=?)?{AFFIX}{DIGITS}(?:{EXPONENT})?{AFFIX}(?:[*#]|{UNIT}| [mgsK])?|(?i:true|false)|"
    rf"(?:{CURRENCY})[{SPACES}]*-|-[{SPACES}]*(?:{CURRENCY})"
)

_NUMBER_LIKE = re.compile(NUMBER_LIKE, re.ASCII)
_PARTS = re.compile(f"({AFFIX})({DIGITS})?({EXPONENT})?({AFFIX})", re.ASCII)
# With the decimal mark written as a point, and any other mark as a comma.
_GROUPED = re.compile(rf"(?:\d*|{INDIAN}|[1-9]\d{{0,2}}(?:[,'’{SPACES}]\d{{3}})+)(?:\.\d*)?")
_FLAG = re.compile(r"(?<=\d)[*#]$")  # refers to a footnote, such as "estimated"
_SIGNS = {"0": "", "+0": "", "-0": "-", "0-": "-", "(0)": "-"}
UNDECODED = re.compile("[\udc80-\udcff]")  # bytes that were not text, under "surrogateescape"


class Kind(Enum):
    """Of a cell or of a column."""

    NUMBER = "number"
    TEXT = "text"
    EMPTY = "empty"


@lru_cache(1 << 15)
def kind_of(cell: str) -> Kind:
    """Missing, a number, or text. Bytes beside a number may be a currency in another encoding."""
    cell = cell.strip(SPACES)
    if cell.lstrip("-").replace(".", "", 1).isdecimal() and cell.isascii():
        return Kind.NUMBER
    if _NUMBER_LIKE.fullmatch(cell if cell.isascii() else UNDECODED.sub("", cell, 2)):
        return Kind.NUMBER
    return Kind.EMPTY if cell.lower() in MISSING else Kind.TEXT


def read_number(cell: str, decimal: str | None) -> tuple[float, str]:
    """The value and any currency. The value is NaN if missing, and infinite if it is no number.

    While the decimal mark is unknown, a cell with either mark is infinite too.
    """
    cell = cell.strip(SPACES)
    if (word := cell.lower()) in MISSING or word in BOOLEANS:
        return BOOLEANS.get(word, math.nan), ""
    if not (parts := _PARTS.fullmatch(_FLAG.sub("", cell).replace("−", "-"))):
        return math.inf, ""
    before, digits, exponent, after = parts.groups("")
    sign, is_percent, currency = _read_affixes(f"{before}0{after}")
    if not digits:  # accountants write zero as a dash
        return 0.0 if currency and sign and not exponent else math.inf, currency
    pointed = digits.translate({44: ".", 46: ","}) if decimal == "," else digits
    if (
        sign is None
        or not _GROUPED.fullmatch(pointed)
        or not (decimal or {*".,"}.isdisjoint(digits))
    ):
        return math.inf, currency
    power = int(exponent[1:] or 0) - 2 * is_percent
    return float(f"{sign}{re.sub('[^0-9.]', '', pointed)}e{power}"), currency


@lru_cache(256)
def _read_affixes(form: str) -> tuple[str | None, bool, str]:
    """The sign, whether it is a percentage, and the currency, of a number whose digits are "0"."""
    signs = re.sub(f"{CURRENCY}|[{SPACES}]", "", form).replace("%", "", 1)
    return _SIGNS.get(signs), "%" in form, "".join(re.findall(CURRENCY, form))


def decimal_mark_of(number: str) -> str | None:
    """The decimal mark that a number shows: "" if it has no mark, None if it could be either."""
    digits = re.search(r"(?:\d|(?<![a-z])[.,])[\d.,'’\s]*(?:[eEdD]\S?\d)?", number)
    if not digits or not (marks := re.findall("[.,]", digits[0])):
        return ""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}\s*", digits[0]):
        return None
    if marks.count(marks[-1]) > 1:  # only thousands repeat
        return "," if marks[-1] == "." else "."
    return marks[-1]
