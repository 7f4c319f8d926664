"""Files as people save them give the clean file's answer, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import (
    EXPECTED,
    HEADER,
    ROWS,
    X,
    Y,
    accounting,
    check,
    each_cell,
    noted,
    text,
    with_column,
)

import gdcore
from gdcore import fit_file, reference
from gdcore._files import levels
from gdcore._files.cells import read_number

COMMAS = each_cell(lambda c: c.replace(".", ","))
SAVED = {
    "clean": text(),
    "tabs": text(delimiter="\t"),
    "semicolons": text(delimiter=";"),
    "pipes": text(delimiter="|"),
    "decimal commas": text(COMMAS, delimiter=";"),
    "decimal commas, no header": text(COMMAS, None, ";"),
    "decimal commas and tabs": text(COMMAS, None, "\t"),
    "decimal commas and spaces": text(COMMAS, HEADER, "  "),
    "quoted decimal commas": text(each_cell(lambda c: '"' + c.replace(".", ",") + '"')),
    "thousands": text(each_cell(lambda c: f'"{float(c):,.2f}"')),
    "aligned": text(each_cell(lambda c: c.rjust(10)), [h.rjust(10) for h in HEADER], " "),
    "remarks after aligned rows": text(
        [*ROWS[:35], *([*r, "Provisional"] for r in ROWS[35:])], delimiter="  "
    ),
    "flags on numbers": text([[a + "*", b, c + "#"] for a, b, c in ROWS[:9]] + ROWS[9:]),
    "aligned with quoted text": text(with_column(lambda k: '"a b"', 3), [*HEADER, "name"], "   "),
    "no header": text(header=None),
    "BOM and CRLF": "\ufeff" + text(end="\r\n"),
    "BOM, no header": "\ufeff" + text(header=None),
    "CR": text(end="\r"),
    "mixed line endings": text(ROWS[:9], end="\r\n") + text(ROWS[9:], None),
    "no last newline": text().rstrip(),
    "title": "House prices, 2020\n\n" + text(),
    "padded title": "House prices,,\n,,\n" + text(),
    "title, no header": "House prices\n" + text(header=None),
    "separator hint": "sep=;\n" + text(delimiter=";"),
    "empty trailing rows": text() + ",,\n\n  \n,,\n",
    "empty trailing columns": text(end=",,\n"),
    "stray spaces": text(delimiter=" , "),
    "unicode minus": text().replace("-", "−"),
    "index": text(with_column(str), ["", *HEADER]),
    "pandas index": text(with_column(str), ["Unnamed: 0", *HEADER]),
    "pandas' numbered columns": text(with_column(str), ["", "0", "1", "2"]),
    "R row names": text(with_column(lambda k: f'"{k}"'), HEADER, " "),
    "dates": text(with_column(lambda k: f"01.02.{1980 + k}", 3), [*HEADER, "day"], ";"),
    "text with delimiters": text(
        with_column(lambda k: '"a, b; c"', 1), ["size", "note", "age", "price"]
    ),
    "text with line breaks": text(
        with_column(lambda k: '"a\nb"' if k % 9 else "c"), ["note", *HEADER]
    ),
    "a year as a name": text(header=["size", "age", "2020"]),
    "lists in a text column": text(with_column(lambda k: f"{k}|7|9", 3), [*HEADER, "tags"]),
    "a note with no heading": text(with_column(lambda k: "check" * (k == 1), 3)),
    "commented header": "# made by NumPy\n" * 45 + "# " + text(delimiter=" "),
    "comments, no header": "# Station data\n#\n" + text(header=None),
    "a comment below a commented header": "# size age price\n# ---\n" + text(ROWS, None, " "),
    "two unnamed indices": text([["1", *row] for row in with_column(str)], ["", "", *HEADER]),
    "a stray CR": text(ROWS[:20], end="\r\n")
    + text(ROWS[20:21], None, end="\r")
    + text(ROWS[21:], None, end="\r\n"),
    "doubled CR": "Plant 2\r\r\nMarch\r\r\n" + text(end="\r\r\n"),
    "blank lines": text(ROWS[:9]) + "\n  \n" + text(ROWS[9:], None),
    "inch marks": noted({3: '12" pipe', 9: 'a "b" c'}),
    "an address on two lines": noted({3: '"12, Main St, Flat 2,\nLeeds, West, UK, 5"'}),
    "a very long cell": noted({0: "x" * 5_000_000}),
    "a cell of many lines": noted({0: '"' + "x\n" * 3000 + '"'}),
    "a space before a quote": text(with_column(lambda k: '"a, b"', 3), [*HEADER, "note"], ", "),
    "quotes in comments": '# run 3, "final\n# a, "b", c\n' + text(),
    "a long block of comments": "# ------\n#\n"
    + "# mean of 1 month, at 3 sites\n#\n" * 900
    + text(),
    "a block of titles": "-BEGIN-\n"
    + "Elevation 12.5 m, 3 sites and 4 more\n" * 12
    + "-END-\n"
    + text(),
    "a heading on two lines": '\ufeff"size\n(m2)"' + text()[4:],
    "a name that starts with #": text(header=["#", "# of years", "price"]),
    "a row of units": text([["m", "(years)", "$"], *ROWS]),
    "a short row of units": "Station 4\n" + text([["degC", "mm"], *ROWS], delimiter="   "),
    "cp1252 in an unused column": noted(dict.fromkeys(range(40), "Zürich")).encode("cp1252"),
    "dollars": text(each_cell(lambda c: "US$" + c)),
    "euros": text(each_cell(lambda c: c.replace(".", ",") + "\u00a0€"), delimiter=";"),
    "currency codes": text(each_cell(lambda c: f"CHF {float(c):,.2f}".replace(",", "'"))),
    "accounting": text(each_cell(accounting)),
    "percentages": text(each_cell(lambda c: f"{100 * float(c):.0f}%")),
    "gzip with padding": gzip.compress(text().encode()) + bytes(512),
    "gzip": gzip.compress(text().encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_them(write, form):
    check(fit_file(write(SAVED[form])))


def test_missing_cells_drop_the_row(write):
    gaps = [["1", token, "2"] for token in ("", "NA", "N/A", "NaN", "null", "?", " na ", ".")]
    check(fit_file(write(text([*gaps, ["", "", ""], *ROWS]))), n_dropped=9)


@pytest.mark.parametrize("mark", ["N/A", "--", "(D)", "n/d"])
def test_a_first_row_of_marks_is_not_one_of_units(write, mark):
    path = write(text([[mark] * 3, *ROWS]))
    check(fit_file(path, na=[] if mark == "N/A" else mark), n_dropped=1)
    if mark != "N/A":
        with pytest.raises(ValueError, match=r"line 2.*--na"):
            fit_file(path)


REFUSED = {
    "empty": ("", "is empty"),
    "header alone": (text([]), "no rows of numbers"),
    "typo in a feature": (text([*ROWS, ["1O", "2", "3"]]), "line 42, column 'size': '1O'"),
    "typo in the first row": (text([["1", "2", "x3"], *ROWS]), "line 2, column 'price': 'x3'"),
    "typo where a header could be": (text([["1.5", "2.5", "x3"], *ROWS], None), "--no-header"),
    "two currencies": (
        text([["$1", "2", "3"], *ROWS, ["€1", "2", "3"]]),
        "line 43.*another currency",
    ),
    "stars": (text([*ROWS, ["***", "2", "3"]]), r"--na '\*\*\*'"),
    "a bare dash": (text([*ROWS, ["-", "2", "3"]]), "line 42.*--na=-"),
    "a missing mark": (
        "#DEBUG: x\n" + text([*ROWS, ["1", "M", "3"]]),
        "line 43, column 'age'.*--na M",
    ),
    "mostly marks": (text([*[["1", "M", "3"]] * 500, *ROWS]), "line 2, column 'age'.*--na M"),
    "a target mostly of marks": (
        text([*[["1", "2", "n.d."], ["1", "2", "T"]] * 50, *ROWS]),
        "'price'.*--na n.d.",
    ),
    "below detection": (text([[*row[:2], "<" + row[2]] for row in ROWS]), "line 2, column 'price'"),
    "units in cells": (
        text([[*row[:2], row[2] + " kg"] for row in ROWS]),
        "line 2, column 'price'",
    ),
    "a currency in cp1252": (
        text([[*row[:2], "€" + row[2]] for row in ROWS]).encode("cp1252"),
        "line 2.*--encoding",
    ),
    "a repeated header": (text() + text(), "line 42.*repeats the header"),
    "a short first row": (text([["1", "2"], *ROWS], None), "line 1: the row has too few"),
    "a quote never closed": (noted({3: '"two\nlines"', 6: '"12 inch'}), "line 9: a quote"),
    "a quote that a later one closes": (noted({6: '"12 inch', 30: '"big"'}), "line 8: a quote"),
    "a quote that the next row closes": (noted({6: '"12 inch', 7: '14"'}), "line 8: a quote"),
    "a quote in the last row": (noted({39: '"12 inch'}), "line 41: a quote"),
    "a quote in the header": ('"' + text(), "line 1: a quote"),
    "escaped quotes in every row": (
        text([[str(k), r'"a \"b\", c"', *row] for k, row in enumerate(ROWS)], ["k", "t", *HEADER]),
        "5 names for 6 columns",
    ),
    "unquoted thousands": (
        text([[str(k), f"{1000 + 37 * k:,}", row[2]] for k, row in enumerate(ROWS)]),
        "3 names for 4 columns",
    ),
    "a name too few": (text(header=HEADER[:2]), "2 names for 3 columns"),
    "a footnote": (text() + "\nSource: the council\n", "line 43.*note"),
    "infinity": (text([*ROWS, ["1", "inf", "3"]]), "'inf' is not a finite number"),
    "a point among commas": (
        text([*COMMAS, ["1.5", "2", "3"]], delimiter=";"),
        "'1.5'.*decimal commas",
    ),
    "thousands or decimals": ("a;b\n1,234;5\n2,345;7\n3,456;8\n", "1,234 could be.*--decimal"),
    "years as names": (text(header=["size", "2019", "2020"]), "--header"),
    "counting header": (text(header=["0", "1", "2"]), "--header"),
    "two headers": (text([["net", "now", "paid"], *ROWS]), "line 2, is a second header"),
    "only years as names": (text(header=["2019", "2020", "2021"]), "--header"),
    "falling years as names": (text(header=["2022", "2021", "2020"]), "--header"),
    "wavelengths as names": (text([[f"0.{k}"] * 3 for k in range(9)], ["4", "5", "7"]), "--header"),
    "two counted columns": ("0,1\n1.5,3\n2,5\n", "--header"),
    "slip in a first row": ("1O,3\n2,5\n3,7\n", "--no-header"),
    "underscore": (text([*ROWS, ["1_0", "2", "3"]]), "'1_0'"),
    "totals": (text([*ROWS, [f"{v:.2f}" for v in (*X.sum(0), Y.sum())], ["", "", ""]]), "totals"),
    "totals above an average": (
        text([*ROWS, [f"{v:.2f}" for v in (*X.sum(0), Y.sum())], ["", "", ""], ["1", "2", "3"]]),
        "line 42: the row holds the totals",
    ),
    "late thousands or decimals": ("a;b\n" + "1;2\n3;5\n" * 20_000 + "1,250;3\n", "--decimal"),
    "repeated name": (text(header=["a", "a", "b"]), "2 columns named 'a'"),
    "cut in a row": (text() + "1.5,2", "line 42: the row has too few cells.*truncated"),
    "extra cell": (text() + "1,2,3,4\n", "line 42: the row has too many cells"),
    "an extra aligned number": (text([*ROWS, list("1234")], delimiter=" "), "too many cells"),
    "many extra cells": (text() + "1,2,3,4,5,6,7\n", "too many cells"),
    "cut in a quote": (text() + '1,2,"3', "truncated"),
    "cut gzip": (gzip.compress(text().encode())[:-30], "truncated"),
    "long cut gzip": (gzip.compress(text(ROWS * 2000).encode())[:-30], "truncated"),
    "wrong checksum": (
        gzip.compress(text([*ROWS * 2000, ["1", "2", "31415"]]).encode(), 0).replace(
            b"31415", b"91415"
        ),
        "damaged",
    ),
    "alarming words": (text() + "1,2,3,interrupted,unicode,6,7\n", "too many cells"),
    "Latin-1": (text(header=["größe", "b", "c"]).encode("latin-1"), "--encoding"),
    "late Latin-1": (text(ROWS * 2000).encode() + b"1,\xe9,3\n", "--encoding"),
    "UTF-16": (text().encode("utf-16"), "--encoding"),
    "nothing complete": ("a,b\n1,NA\nNA,2\n3,\n", "no complete rows"),
    "one column": ("a\n1\n2\n", "no numeric column to predict 'a' from"),
    "cut Parquet": (b"PAR1\x15\x00" + bytes(40), "truncated"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refusals_name_the_file_and_cause(write, form):
    content, message = REFUSED[form]
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        fit_file(write(content))


def test_parquet_names_that_differ_in_case_beside_a_nested_column(tmp_path):
    columns = {"tags": [[1]] * len(Y), "Y": X[:, 0], "age": X[:, 1], "y": Y}
    pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
    result = fit_file(tmp_path / "t.parquet", "y")
    assert result.feature_names == ("Y", "age")
    assert_allclose(result.coef, EXPECTED.coef)


def test_a_path_is_not_taken_for_a_message_or_a_pattern(write):
    with pytest.raises(ValueError, match="damaged"):
        fit_file(write(b"PAR1\0\0 and no more", "interrupted unicode.parquet"))
    for name in ("b\\c[1].csv", "caf\udce9.csv"):
        check(fit_file(write(text(), name)))


def test_options_settle_what_is_ambiguous(write):
    path = write(REFUSED["thousands or decimals"][0])
    assert fit_file(path, decimal=",").coef == pytest.approx(
        1000 * fit_file(path, decimal=".").coef
    )
    check(fit_file(write(text(header=["0", "1", "2"])), header=True))
    check(fit_file(write(text(delimiter="'")), delimiter="'"))


def test_what_the_head_does_not_show(write):
    """A first decimal, a column's first value and a first line break, each after 100,000 rows."""
    n = 110_000
    rng = np.random.default_rng(0)
    late = np.arange(n) >= 100_001
    frame = pd.DataFrame({"a": rng.integers(9, size=n) + 0.4 * late, "b": rng.integers(9, size=n)})
    frame["note"] = np.where(late, "x\ny", "x")
    frame.to_csv(path := write(""), index=False, float_format="%g")
    assert_allclose(fit_file(path).coef, gdcore.fit(frame.a, frame.b).coef)
    frame.to_csv(path, index=False, float_format="%g", sep=";", decimal=",")
    assert_allclose(fit_file(path).coef, gdcore.fit(frame.a, frame.b).coef)

    frame.assign(c=np.where(late, frame.a - frame.b, np.nan)).to_csv(path, index=False)
    result = fit_file(path)
    assert (result.target_name, result.n_dropped) == ("c", 100_001)
    assert_allclose(result.coef, [1, -1])


def test_several_files_of_any_format_match_by_name(write, tmp_path):
    first = write(text(ROWS[:10]))
    second = write(
        text([row[::-1] for row in COMMAS[10:25]], [" PRICE", "Age ", "size"], ";"), "b.txt"
    )
    frame = pd.DataFrame(np.column_stack([X, Y]), columns=HEADER, index=np.arange(40) ** 2)
    empty_parts = write("", "e.csv"), write(text([]), "h.csv")
    frame[25:].to_parquet(tmp_path / "c.parquet")
    check(fit_file([*empty_parts, first, second, tmp_path / "c.parquet"], target="Price"))
    with pytest.raises(ValueError, match=r"d\.csv has no column 'age'"):
        fit_file([first, write("size,price\n1,2\n", "d.csv")])

    frame.assign(label="x").rename_axis("id").to_parquet(tmp_path / "all.parquet")
    result = fit_file(tmp_path / "all.parquet")
    check(result)
    assert result.left_out == {"label": "text or dates", "id": "an index"}
    np.save(tmp_path / "all.npy", frame.to_numpy())
    check(unnamed := fit_file(tmp_path / "all.npy"))
    assert_allclose(unnamed.predict(frame[HEADER[:2]]), unnamed.predict(X))
    with pytest.raises(ValueError, match="4 unnamed columns"):
        fit_file([tmp_path / "all.npy", write(text(with_column(str), None))])


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_float32_files_keep_their_precision(tmp_path, suffix):
    table = np.column_stack([X[:, 0], X[:, 0] * 0.3, Y]).astype(np.float32)
    np.save(tmp_path / "t.npy", table)
    pd.DataFrame(table, columns=HEADER).to_parquet(tmp_path / "t.parquet")
    assert fit_file(tmp_path / f"t.{suffix}").rank == 1


def test_names_and_paths_stay_text(write):
    names = ['"a"");DROP TABLE t;--"', "c0", "=1+1 '?"]
    write(text(ROWS[:5]), "a=1 it's1.csv")
    result = fit_file(write(text(header=names), "a=1 it's[1]*.csv"))
    check(result)
    assert (*result.feature_names, result.target_name) == ('a");DROP TABLE t;--', "c0", "=1+1 '?")


def test_published_files(data):
    wine = np.loadtxt(data / "files/winequality-red.csv", delimiter=";", skiprows=1)
    for name, table in [
        ("winequality-red.csv", wine),
        ("housing.data", np.loadtxt(data / "files/housing.data")),
    ]:
        expected = reference.closed_form(table[:, :-1], table[:, -1])
        assert_allclose(fit_file(data / "files" / name).coef, expected.coef, rtol=1e-9)

    assert fit_file(data / "files/Auto.csv", "mpg", ["horsepower"]).n_rows == 392
    cars = pd.read_csv(data / "files/Auto.csv", na_values="?").dropna()
    result = gdcore.fit(np.column_stack([cars.horsepower, cars.horsepower**2]), cars.mpg)
    assert_allclose([result.intercept, *result.coef], [56.9001, -0.4662, 0.0012], atol=5e-5)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig", "shift_jis"])
def test_encodings(write, encoding):
    result = fit_file(write(text(header=["a (°C)", "b", "c"]).encode(encoding)), encoding=encoding)
    check(result)
    assert result.feature_names == ("a (°C)", "b")


def test_marks_of_missing_cells(write, tmp_path):
    gaps = [["M", "M", "1"], ["1", " m", "2"], ["-999.0", "1", "2"], ["1", "2", "-99.9"]]
    check(fit_file(write(text([*gaps * 80, *ROWS])), na=["M", -999, "-99.9"]), n_dropped=320)
    pd.DataFrame({"x": np.float32([0, 1, -99.9]), "y": [1, 3, 0]}).to_parquet(
        tmp_path / "t.parquet"
    )
    assert_allclose(fit_file(tmp_path / "t.parquet", na=-99.9).coef, [2])


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(" $-   ", 0), ("- €", 0), ("($4.00)", -4), ("-$4", -4), ("$-4", -4), ("4.50-", -4.5)],
        *[("(5%)", -0.05), ("0.7 %", 0.007), ("₹1,23,456.5", 123456.5), ("1.5D+2", 150)],
        *[("Rs. 12", 12), ("1 234.5", 1234.5), ("TRUE", 1), (".5", 0.5)],
        *[
            (bad, np.inf)
            for bad in ("-", "(4", "--4", "-(4)", "1,23", "5%%", "$", "e5", "<5", "()")
        ],
    ],
)
def test_cells(cell, value):
    assert read_number(cell, ".")[0] == value


@pytest.mark.parametrize("first", [1, 3.5])
def test_a_doubling_series_is_no_row_of_totals(write, first):
    rows = [[str(first * 2**k), str(first * 2 ** (k + 1))] for k in range(20)]
    assert_allclose(fit_file(write(text(rows, ["a", "y"]))).coef, [2])


def test_limits_are_named(write, monkeypatch):
    monkeypatch.setattr(levels, "MOST_LEVELS", 10)
    with pytest.raises(ValueError, match=r"line \d+, column 'size'.*over 10 levels"):
        fit_file(write(text()), categorical="size")
    with pytest.raises(ValueError, match="line 1: the row is over 64 MB"):
        fit_file(write("x" * 70_000_000))
    with pytest.raises(ValueError, match="line 402: the row is over 64 MB"):
        fit_file(write(text(ROWS * 10) + "x" * 80_000_000))
    with pytest.raises(ValueError, match="over 1,000,000 columns"):
        fit_file(write("1," * 1_100_000))
