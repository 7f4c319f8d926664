import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from routes import regression

import gdcore

X, Y = regression(30, 2)
RESULTS = {
    "names": lambda: gdcore.fit(pd.DataFrame(X, columns=["nan", "é\n"]), Y, cov_type="HC0"),
    "no rows to spare": lambda: gdcore.fit(X[:2], Y[:2], cov_type="nonrobust"),
    "no columns": lambda: gdcore.fit(X[:, :0], Y, cov_type="HC1"),
    "overflow and NaN": lambda: gdcore.fit(np.c_[X, X[:, 0]], np.c_[Y, -Y * 1e200], cov_type="HC1"),
    "descent": lambda: gdcore.gradient_descent(X, Y, record_path=True),
    "grid": lambda: gdcore.grid_search(X, Y, [[-0.0, 5e-324]] * 3),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_every_bit_comes_back(tmp_path, kind):
    result = RESULTS[kind]()
    result.save(tmp_path / "m.json")
    json.loads((tmp_path / "m.json").read_text(), parse_constant=pytest.fail)
    loaded = gdcore.load(tmp_path / "m.json")
    for field in dataclasses.fields(result):
        np.testing.assert_equal(getattr(loaded, field.name), getattr(result, field.name))
        assert type(getattr(loaded, field.name)) is type(getattr(result, field.name)), field.name


def test_format_version_1_opens_whole(tmp_path):
    stored = json.loads((path := Path(__file__).parent / "models/version_1.json").read_text())
    model = gdcore.load(path)
    assert model.predict([[2.0, 1.0]]) == pytest.approx([1 + 2 * 2 + 3], abs=0.2)
    assert model.conf_int()[1] == pytest.approx([1.99 - 0.1262, 1.99 + 0.1262], abs=1e-4)
    assert "HC1, 2 degrees" in model.summary()
    with pytest.raises(ValueError, match=r"saved by gdcore 0\.1"):
        model.predict_interval([[2.0, 1.0]])
    model.save(tmp_path / "m.json")
    again = json.loads((tmp_path / "m.json").read_text())
    assert {key: again[key] for key in stored} == stored | {"format_version": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "not complete JSON"),
        (lambda text: "[]", "no format_version"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3'), "Upgrade gdcore"),
        (lambda text: text.replace('"centre": [', '"centre": [1, '), "'covariance' has the wrong"),
        (lambda text: text.replace('"coef"', '"cof"'), "'coef' is missing"),
        (lambda text: text.replace('"coef": [', '"coef": [null, '), "'coef' has the wrong form"),
        (lambda text: text.replace('"coef": [', '"coef": [1, '), "differ in size"),
    ],
)
def test_a_malformed_or_newer_file(tmp_path, change, message):
    RESULTS["names"]().save(path := tmp_path / "m.json")
    path.write_text(change(path.read_text()))
    with pytest.raises(ValueError, match=message):
        gdcore.load(path)


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real.json").touch(mode=0o600)
    (tmp_path / "link.json").symlink_to("real.json")
    RESULTS["names"]().save(tmp_path / "link.json")
    assert gdcore.load(tmp_path / "real.json").n_rows == 30
    assert (tmp_path / "real.json").stat().st_mode & 0o777 == 0o600
