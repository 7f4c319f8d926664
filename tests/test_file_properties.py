"""Every record of a file is used, or counted as dropped, or named in an error.

Known tables are written in random dialects, and cut into blocks at random places.
"""

import csv
import io
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gdcore import _fit_file, fit_file, reference
from gdcore._files import parser, text

NOTES = [
    "ok",
    "a, b",
    "a;b|c",
    'say "hi"',
    "two\nlines",
    "x\r\n\r\ny",
    "Zürich",
    "",
    "# no",
    "a\tb",
]
TITLES = ["Plant two", "", '# a "comment', "#", "# 3, 4 and 5"]


class Saved:
    """A table of x, z and y beside a note, as some program might have saved it."""

    def __init__(self, seed, monkeypatch):
        self.random = r = random.Random(seed)
        monkeypatch.setattr(text, "BLOCK_BYTES", r.choice([17, 64, 300, 4096, 1 << 22]))
        monkeypatch.setattr(_fit_file, "HELD_VALUES", r.choice([0, 1 << 22]))
        self.delimiter, self.ending = r.choice(",;\t|"), r.choice(["\n", "\r\n", "\r", "\r\r\n"])
        self.decimal, self.quotes_all = r.choice("..,"), r.random() < 0.2
        self.style = r.choice(["{:.2f}", "{:.2f}", "{:,.2f}", "${:.2f}", " {:.2f} ", "{:.8e}"])
        self.encoding, self.note_at = (
            r.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
            r.randrange(4),
        )
        self.table = (
            np.random.default_rng(seed).normal(0, 900, (r.choice([12, 40, 260]), 3)).round(2)
        )
        self.is_missing = np.array([r.random() < 0.1 and k > 4 for k in range(len(self.table))])
        notes = r.choice([["ok"], NOTES])
        self.rows = [self.row(map(self.number, values), r.choice(notes)) for values in self.table]
        for k in np.flatnonzero(self.is_missing):
            self.rows[k] = self.row(
                [self.number(1), r.choice(["", "NA", "."]), self.number(2)], "ok"
            )
        self.head = [
            *sorted(r.sample(TITLES, r.randrange(3)), key=lambda t: t[:1] != "#"),
            self.row("xzy", "note"),
        ]

    def number(self, value):
        cell = self.style.format(value)
        return cell.translate({44: ".", 46: ","}) if self.decimal == "," else cell

    def row(self, cells, note):
        (cells := list(cells)).insert(self.note_at, note)
        quoting = csv.QUOTE_ALL if self.quotes_all else csv.QUOTE_MINIMAL
        csv.writer(out := io.StringIO(), delimiter=self.delimiter, quoting=quoting).writerow(cells)
        return out.getvalue().removesuffix("\r\n")

    def fit(self, path):
        tail = self.random.choice(
            ["", self.ending, self.ending + (self.delimiter * 3 + self.ending) * 30]
        )
        path.write_bytes((self.ending.join(self.head + self.rows) + tail).encode(self.encoding))
        encoding = self.encoding if self.encoding == "utf-16" else "utf-8"
        return fit_file(path, encoding=encoding, n_threads=self.random.choice([1, 3]))

    def line_of(self, row):
        return 1 + sum(1 + record.count("\n") for record in self.head + self.rows[:row])


@pytest.mark.parametrize("seed", range(150))
def test_every_dialect_gives_the_table(tmp_path, monkeypatch, seed):
    saved = Saved(seed, monkeypatch)
    result, table = saved.fit(tmp_path / "t.csv"), saved.table[~saved.is_missing]
    assert (result.n_rows, result.n_dropped) == (len(table), saved.is_missing.sum())
    assert_allclose(result.coef, reference.closed_form(table[:, :2], table[:, 2]).coef, rtol=1e-9)


@pytest.mark.parametrize("seed", range(150))
def test_a_spoilt_record_is_named_by_its_line(tmp_path, monkeypatch, seed):
    saved = Saved(seed, monkeypatch)
    k, one = saved.random.randrange(6, len(saved.rows)), saved.number(1)
    whole = saved.row([one] * 3, "NOTE")
    saved.rows[k] = saved.random.choice(
        [
            saved.row([one, "1O", one], "ok"),
            saved.delimiter.join("12"),
            whole + saved.delimiter + "5",
            re.sub('"?NOTE"?', '"12 inch', whole),
        ]
    )
    with pytest.raises(ValueError, match=rf"t\.csv, line {saved.line_of(k)}\b"):
        saved.fit(tmp_path / "t.csv")


@pytest.mark.parametrize("seed", range(200))
def test_stray_bytes_lose_no_row(tmp_path, monkeypatch, seed):
    saved = Saved(seed, monkeypatch)
    r, path = saved.random, tmp_path / "t.csv"
    for k in r.sample(range(len(saved.rows) - 1), r.choice([1, 2])):
        at = r.randrange(len(saved.rows[k]) + 1)
        saved.rows[k] = saved.rows[k][:at] + r.choice('""""\r\n\0 ,;x') + saved.rows[k][at:]
    try:
        result = saved.fit(path)
    except ValueError as error:
        assert str(error).startswith(str(path))
    else:
        assert result.n_rows + result.n_dropped >= len(saved.rows)


def test_records_agree_with_the_standard_library():
    r = random.Random(0)
    for _ in range(1500):
        sample = "".join(r.choices('ab,,"\n\né', k=r.randrange(14))) + "\n"
        *expected, last = csv.reader(io.StringIO(sample + "end\n", newline=""))
        assert parser.split(sample, ",") == [record or [""] for record in expected]
        assert bool(parser.records(sample.encode(), ",")[1]) == (last != ["end"])
