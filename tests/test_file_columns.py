"""The roles of a file's columns: features, weights and categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import HEADER, X, Y, check, noted, text, with_column

import gdcore
from gdcore import _fit_file, fit_file, reference
from gdcore._files import base


def test_weights_and_categories(write):
    frame = pd.DataFrame(
        {
            "x": X[:, 1],
            "city": ["b", " a", "c", "b"] * 10,
            "floor": [10, 9] * 20,
            "y": Y,
            "w": np.arange(40) % 3,
        }
    )
    path = write(frame.to_csv(index=False) + "NA,unseen,3,1,1\n1,A,3,1,0\n")
    result = fit_file(path, weight="w", categorical=["city"], features=["x"], target="y")
    expected = reference.closed_form(
        np.column_stack([frame.x, frame.city == "b", frame.city == "c"]),
        Y,
        sample_weight=frame.w.to_numpy(),
    )
    assert_allclose(result.coef, expected.coef)
    assert result.feature_names == ("x", "city[b]", "city[c]")
    assert fit_file(path, weight="w", categorical="floor").categories == {"floor": ["9", "10"]}
    with pytest.raises(ValueError, match=r"column 'x': '-.*negative weight"):
        fit_file(write("x,a,b\n-1,2,3\n1,1,2\n"), weight="x")


def test_booleans_are_alike_in_text_and_parquet(tmp_path):
    frame = pd.DataFrame({"flag": X[:, 0] > np.median(X[:, 0]), "y": Y})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for role in ({}, {"features": "flag"}, {"categorical": "flag"}):
        result = fit_file(tmp_path, "y", **role)
        assert_allclose(result.coef, reference.closed_form(frame[["flag"]], Y).coef)


def test_exclude(write):
    path = write(text(with_column(lambda k: "M" if k % 2 else str(k), 3), [*HEADER, "id"]))
    check(fit_file(path, exclude=["ID"]))
    with pytest.raises(ValueError, match="no column 'nothing'"):
        fit_file(path, exclude="nothing")
    with pytest.raises(ValueError, match="two roles"):
        fit_file(path, "id", exclude="id")


def test_text_with_a_few_numbers_in_it_stays_text(write):
    result = fit_file(write(noted({k: "1984" if k == 5 else f"title {k}" for k in range(40)})))
    check(result)
    assert result.left_out == {"note": "text or dates"}


def test_levels(write):
    regions = ["NA", "Nord  Est", " Nord\u00a0Est", "Qu\u00e9bec", "Que\u0301bec", "", "null", "EU"]
    path = write(text(with_column(lambda k: regions[k % 8]), ["region", *HEADER]))
    result = fit_file(path, categorical="region")
    assert result.categories == {"region": ["EU", "NA", "Nord Est", "Qu\u00e9bec"]}
    assert (result.n_dropped, fit_file(path, categorical="region", na="NA").n_dropped) == (10, 15)

    for cells in (['"a"', '"b"', "NA", '"a"'], ["1", "2", "NA", "1"]):  # from R; and numbers
        path = write(text(with_column(lambda k, cells=cells: cells[k % 4]), ["g", *HEADER]))
        assert fit_file(path, categorical="g").n_dropped == 10
    path = write(text(with_column(lambda k: ["Aa", "aa"][k % 2]), ["g", *HEADER]))
    with pytest.warns(UserWarning, match="'Aa' and 'aa'"):
        assert fit_file(path, categorical="g").categories == {"g": ["Aa", "aa"]}
    with pytest.raises(ValueError, match=r"line 3, column 'g'.*--encoding"):
        fit_file(write("g,x,y\na,1,2\nü,2,3\n".encode("cp1252")), categorical="g")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_levels", [3, 30, 200])
@pytest.mark.parametrize("held_values", [0, 1 << 22])
def test_categories_equal_their_dummies(write, monkeypatch, n_levels, fit_intercept, held_values):
    monkeypatch.setattr(_fit_file, "HELD_VALUES", held_values)
    monkeypatch.setattr(base, "BATCH_VALUES", 500)
    rng, n = np.random.default_rng(0), 1500
    frame = pd.DataFrame({"g": np.arange(n) % n_levels, "time": 1.7e9 + rng.integers(9999, size=n)})
    frame = frame.assign(h=rng.choice(["p", "q"], n), y=rng.normal(size=n))
    path = write(frame.to_csv(index=False))
    result = fit_file(path, categorical=["h", "g"], fit_intercept=fit_intercept)
    dummies = np.eye(n_levels)[frame.g][:, fit_intercept:]
    expected = gdcore.fit(
        np.c_[dummies, frame.time, frame.h == "q"], frame.y, fit_intercept=fit_intercept
    )
    assert_allclose(result.coef, expected.coef, rtol=1e-8)
    assert ("Baseline of g" in result.summary()) == fit_intercept
