"""Every container and format gives the answer of the same table in memory."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet
from routes import regression

from gdcore import fit_file, reference

X, Y = regression(60, 2)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
CSV = FRAME.to_csv(index=False).encode()


def check(result, columns=X):
    assert_allclose(result.coef, reference.closed_form(columns, Y).coef, rtol=1e-9)
    assert (result.n_rows, result.n_dropped) == (60, 0)


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def arrow_stream(file):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 7)


CONTENTS = {
    "csv": CSV,
    "parquet": FRAME.to_parquet(),
    "feather": written(FRAME.to_feather),
    "arrow stream": written(arrow_stream),
    "xlsx": written(FRAME.to_excel),
    "npy": written(lambda file: np.save(file, FRAME.to_numpy())),
}
PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"in/table": data, "__MACOSX/in/._table": b"\0\5"}),
    "gzip in zip": lambda data: zipped({"table.gz": gzip.compress(data)}),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("content", CONTENTS)
def test_formats_are_told_by_content_and_a_cut_is_named(tmp_path, content, packing):
    data, path = PACKINGS[packing](CONTENTS[content]), tmp_path / "caf\udce9"
    path.write_bytes(data)
    check(fit_file(path))
    if (content, packing) != ("csv", "plain"):
        path.write_bytes(data[: len(data) * 3 // 4])
        with pytest.raises(ValueError, match=r"caf.*truncated"):
            fit_file(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_partitions_are_columns(tmp_path, suffix):
    sites = np.arange(60) // 20 * 3
    for site, part in FRAME.groupby(sites):
        (folder := tmp_path / "run=7" / f"site={site}" / f"city=a%20{site % 2}").mkdir(parents=True)
        getattr(part, f"to_{suffix}")(folder / f"part-0.{suffix}", index=False)
        (folder / ".part-0.crc").write_bytes(b"\0\1")
    (tmp_path / "_SUCCESS").touch()
    for paths in (tmp_path, sorted(tmp_path.rglob("part-*"))):
        check(result := fit_file(paths), np.c_[sites, X])
        assert result.left_out == {"run": "one value", "city": "text"}
    check(result := fit_file(tmp_path, exclude="site", categorical="city"), np.c_[sites % 2, X])
    assert result.categories == {"city": ["a 0", "a 1"]}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta"):
        fit_file(tmp_path)


def test_a_column_that_only_later_files_have(tmp_path):
    FRAME[:30].to_csv(tmp_path / "1.csv", index=False)
    FRAME[30:].assign(c=1.5, note="x").to_csv(tmp_path / "2.csv", index=False)
    with pytest.raises(ValueError, match=r"1\.csv has no column 'c'.*--exclude"):
        fit_file(tmp_path, "y")
    check(result := fit_file(tmp_path, exclude="c"))
    assert result.left_out == {"note": "text or dates"}


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_typed_columns(tmp_path, kind):
    odd = {
        "month": pd.period_range("2020", periods=60, freq="M"),
        "wait": pd.to_timedelta(np.arange(60), "s"),
        "day": pd.date_range("2020", periods=60),
        "tags": [[1]] * 60,
        "group": pd.Categorical(["p", "q"] * 30),
        "none": None,
    }
    frame = FRAME.astype({"a": "f2"}).assign(**odd).set_axis(np.arange(60)[::-1] ** 2)
    table = pa.table(frame).append_column("nan", pa.array(np.full(60, np.nan)))
    with (path := tmp_path / "t").open("wb") as file:
        writer = parquet.ParquetWriter if kind == "parquet" else pa.ipc.new_file
        with writer(file, table.schema) as out:
            out.write_table(table)
    check(result := fit_file(path), columns := frame[["a", "b"]].to_numpy(float))
    assert set(result.left_out) == {*odd, "nan", "__index_level_0__"}
    check(fit_file(path, categorical="group"), np.c_[columns, [0, 1] * 30])
    for name in ("month", "wait", "day", "tags"):
        with pytest.raises(ValueError, match=f"column '{name}'"):
            fit_file(path, "y", [name])


def test_parquet_checksums_are_verified(tmp_path):
    options = {"write_page_checksum": True, "compression": None, "write_statistics": False}
    data = FRAME.to_parquet(**options).replace(Y[9].tobytes(), Y[8].tobytes())
    (tmp_path / "t.parquet").write_bytes(data)
    with pytest.raises(ValueError, match=r"damaged.*(CRC|checksum)"):
        fit_file(tmp_path / "t.parquet")


def test_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes from", 2020])
    book.create_sheet("Blank")
    sheet = book.create_sheet("Data")
    for row in [[], [], ["Prices"], [], ["a", "b\n(cm)", "y"], *FRAME.to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path)
    check(fit_file(path))

    book.copy_worksheet(sheet)["C9"] = "tall"
    book.save(path)
    with pytest.raises(ValueError, match=r"'Data', 'Data Copy' \(--sheet\)"):
        fit_file(path)
    check(fit_file(path, sheet="data"))
    with pytest.raises(ValueError, match=r"sheet 'Data Copy', line 9, column 'b \(cm\)': 'tall'"):
        fit_file(path, sheet=4)


def test_odd_archives(tmp_path):
    halves = [half.to_csv(index=False) for half in (FRAME[:30], FRAME[30:])]
    archive = zipped({"./a.csv": halves[0], "b.csv": halves[1], "./.hidden": "1,2"})
    (path := tmp_path / "t.zip").write_bytes(archive)
    check(fit_file(path))
    version = archive.index(b"PK\x01\x02") + 6
    path.write_bytes(archive[:version] + b"\x52" + archive[version + 1 :])
    with pytest.raises(ValueError, match=r"t\.zip is truncated or damaged"):
        fit_file(path)
    np.savez(tmp_path / "t.npz", train=FRAME[:30], test=FRAME[30:])
    with pytest.raises(ValueError, match="several arrays"):
        fit_file(tmp_path / "t.npz")


def test_numbers_saved_as_text_in_a_workbook(tmp_path):
    path = tmp_path / "t.xlsx"
    pd.DataFrame({"x": [0.5, "1,250", 2], "y": [2, 3.5, 5]}).to_excel(path, index=False)
    with pytest.raises(ValueError, match=r"1,250 could be.*--decimal"):
        fit_file(path)
    assert_allclose(fit_file(path, decimal=",").coef, [2])
    assert fit_file(path, decimal=".").coef < 1e-2
