import csv
import gzip
import json
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import gdcore
from gdcore._cli import main
from gdcore._cli.demo import JFK, hourly_pairs

COMMAND = [sys.executable, "-m", "gdcore"]
TABLE = "x,city,=y\n0,a,1\n1,b,6\n2,a,5\n3,b,10\nNA,a,7\n4,a,9\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)

    def run(*arguments):
        return main([str(a) for a in arguments]), *capsys.readouterr()

    return run


def check_forecast(run, path, n_pairs, parameters, rmses):
    X, y = hourly_pairs(path)
    descent = gdcore.gradient_descent(X, y)
    assert (len(y), descent.method, descent.converged) == (n_pairs, "gd", True)
    assert_allclose([descent.intercept, *descent.coef], parameters, rtol=2e-7)
    status, out, _ = run("demo", *[path] * (path != JFK))
    assert status == 0
    assert ["RMSE,", "all", "pairs", *rmses] in [line.split() for line in out.splitlines()]


def test_demo(run):
    parameters = [-12.6129433, 0.991147857, 0.0134215471, 0.0123173975, -0.0249549603]
    check_forecast(run, JFK, 7859, parameters, ["1.79140", "1.82619"])


def test_demo_on_another_city(run, data):
    parameters = [-3.4920803768, 0.9951284011, -0.0004026031, 0.0049362195, -0.0311565614]
    check_forecast(run, data / "weather/boston.csv", 8736, parameters, ["0.99215", "0.99709"])


def test_fit_prints_a_table(run):
    status, out, err = run("fit", "t.csv")
    assert (status, err) == (0, "")
    for part in (
        "Target: =y",
        "5 used, 1 dropped",
        "R²",
        "RMSE",
        "closed_form",
        "Time",
        "Left out: city",
    ):
        assert part in out


def test_json_save_and_predict(run, tmp_path):
    status, out, err = run("fit", "t.csv", "--categorical", "city", "--json", "--output", "m.json")
    model = json.loads(out)
    assert (status, model["format_version"], model["features"], model["n_rows"]) == (
        0,
        2,
        ["x", "city[b]"],
        5,
    )
    assert_allclose([model["intercept"], *model["coef"]], [1, 2, 3])
    assert "1 dropped" in err
    assert (tmp_path / "m.json").read_text() == out

    (tmp_path / "new.csv").write_text("City;X\nb;0,5\n;\na;?\na;10\n;\n")
    header, *rows = run("predict", "m.json", "new.csv")[1].splitlines()
    assert header == "predicted_=y"
    assert_allclose(np.array(rows, float), [5, np.nan, np.nan, 21])

    (tmp_path / "new.csv").write_text("city,x\nz,1\n")
    status, _, err = run("predict", "m.json", "new.csv", "--output", "out.csv")
    assert (status, "no level 'z'" in err) == (1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.json", "new.csv", "t.csv"]


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("x", "x\n1\n\n3\n", [3, np.nan, 7]),
        ("x", "x\n0,5\n1,5\n", [2, 4]),
        ("x", "x,z\nNA,NA\n1,2\n", [np.nan, 3]),
        ("city", "city\nb\na\n", [8, 5.5]),
    ],
)
def test_predict_from_one_column(run, tmp_path, columns, rows, expected):
    (tmp_path / "line.csv").write_text("x,y\n0,1\n1,3\n2,5\n")
    source = (
        ["line.csv"] if columns == "x" else ["t.csv", "--features", "city", "--categorical", "city"]
    )
    run("fit", *source, "--output", "m.json")
    (tmp_path / "new.csv").write_text(rows)
    assert_allclose(np.array(run("predict", "m.json", "new.csv")[1].split()[1:], float), expected)


def test_predict_without_names(run, tmp_path):
    gdcore.fit([[0, 0], [1, 0], [0, 1]], [1, 3, 4]).save("m.json")
    (tmp_path / "new.csv").write_text("1,1\n2,0\n")
    assert_allclose(np.array(run("predict", "m.json", "new.csv")[1].split()[1:], float), [6, 5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv"], "absent.csv: No such file"),
        (["fit", ".", "--output", "t.csv"], "is an input"),
        (["fit", "t.csv", "--encoding", "rot13"], "encoding must be"),
        (["fit", "t.csv", "--target", "z"], "no column 'z'"),
        (["fit", "t.csv", "--features", "city"], "'a' is not a finite number"),
        (["fit", "t.csv", "--features", "x", "--target", "x"], "two roles"),
        (["fit", "t.csv", "--ridge", "1", "--cov-type", "HC1"], "needs ridge=0"),
        (["fit", "t.csv", "--output", "t.csv"], "is an input"),
        (["fit", "t.csv", "--output", "absent/m.json"], "folder that exists"),
        (["fit", "t.csv", "--plot", "p.txt"], "must end in"),
        (["predict", "t.csv", "t.csv"], "not a gdcore model"),
        (["demo", "t.csv"], "must have the columns"),
    ],
)
def test_errors_are_one_line(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_info_version_and_plots(run, tmp_path):
    assert f"kernel: {gdcore.build_info()['kernel']}" in run("info")[1]
    assert (
        subprocess.check_output([*COMMAND, "--version"], text=True)
        == f"gdcore {gdcore.__version__}\n"
    )
    for arguments in (["demo"], ["fit", "t.csv", "--categorical", "city"]):
        assert run(*arguments, "--plot", "p.png")[0] == 0
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
        (tmp_path / "p.png").unlink()


@pytest.fixture
def long_prediction(tmp_path):
    np.save(tmp_path / "X.npy", np.arange(3e6) / 7)
    gdcore.fit([0, 1], [1, 3]).save(tmp_path / "m.json")
    return [*COMMAND, "predict", tmp_path / "m.json", tmp_path / "X.npy"]


def test_a_closed_pipe_ends_quietly(long_prediction):
    with subprocess.Popen(
        long_prediction, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_full_disk_leaves_the_older_file_whole(long_prediction, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    (older := tmp_path / "older").write_text("older")
    before = set(tmp_path.iterdir())
    for command in (long_prediction, [*COMMAND, "fit", tmp_path / "t.csv"]):
        done = subprocess.run(
            [*command, "--output", older],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
        assert (done.returncode, done.stderr) == (1, f"gdcore: error: {older}: File too large\n")
        assert (older.read_text(), set(tmp_path.iterdir())) == ("older", before)


def test_ctrl_c_leaves_nothing_half_written(long_prediction, tmp_path):
    before = set(tmp_path.iterdir())
    with subprocess.Popen(
        [*long_prediction, "--output", tmp_path / "out.csv"], stderr=subprocess.PIPE
    ) as process:
        while set(tmp_path.iterdir()) == before and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"gdcore: interrupted\n", 130)
    assert set(tmp_path.iterdir()) == before


def test_predict_keeps_columns_from_several_files(run, tmp_path):
    run("fit", "t.csv", "--categorical", "city", "--no-intercept", "--output", "m.json")
    (tmp_path / "a.csv").write_text('id,city,x\n007,a,1.50\n"x, ""y""",b,NA\n')
    pd.DataFrame({"x": [2.0], "id": ["8"], "city": ["b"]}).to_parquet("b.parquet")
    arguments = "predict", "m.json", "a.csv", "b.parquet", "--keep", "id,x"
    header, *rows = csv.reader(run(*arguments)[1].splitlines())
    assert header == ["id", "x", "predicted_=y"]
    assert [row[:2] for row in rows] == [["007", "1.50"], ['x, "y"', "NA"], ["8", "2"]]
    assert_allclose([float(row[2]) for row in rows], [4, np.nan, 8])
    assert run(*arguments, "--output", "out.parquet")[0] == 0
    written = pd.read_parquet("out.parquet")
    assert list(written.id) == ["007", 'x, "y"', "8"]
    assert_allclose(written["predicted_=y"], [4, np.nan, 8])


def test_users_text_stays_text(run, tmp_path):
    hostile = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "\x1b[2J", "a\x9bb", "a;=1", "-1.5"]
    table = pd.DataFrame({"=id": hostile, "x\x1b[0m": range(9), "y\x07": np.arange(9) % 4})
    table.to_csv("h.csv", index=False)
    printed = [*run("fit", "h.csv", "--output", "m.json")[1:]]
    printed += run("fit", "h.csv", "--json", "--categorical", "=id")[1:]
    printed += run("fit", "h.csv", "--features", "=id")[1:]
    printed += run("score", "m.json", "h.csv")[1:]
    printed.append(out := run("predict", "m.json", "h.csv", "--keep", "=id")[1])
    assert not {*"\x1b\x07\x9b"} & set("".join(printed))
    cells = [row[0] for row in csv.reader(out.splitlines())]
    assert cells == ["'=id", *("'" + c for c in hostile[:5]), r"\x1b[2J", r"a\x9bb", "a;=1", "-1.5"]


@pytest.mark.parametrize("scale", [1, 1e200])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_score(run, monkeypatch, is_weighted, scale):
    monkeypatch.setattr("gdcore._files.text.BLOCK_BYTES", 300)
    rng = np.random.default_rng(0)
    new = pd.DataFrame({"x": rng.normal(size=99), "y": 1e3 + np.arange(99), "w": np.arange(99) % 3})
    gdcore.fit(pd.DataFrame({"x": [0, 1]}), [1e3 * scale, 1002 * scale]).save("m.json")
    pd.concat([new.assign(y=new.y * scale), new[:2].assign(y=np.nan)]).to_csv(
        "new.csv", index=False
    )
    arguments = "score", "m.json", "new.csv", "--target", "y", *["--weight", "w"] * is_weighted
    figures = json.loads(run(*arguments, "--json")[1])
    given = {
        "y_true": new.y,
        "y_pred": 1e3 + 2 * new.x,
        "sample_weight": new.w if is_weighted else None,
    }
    assert_allclose(figures["r_squared"], metrics.r2_score(**given))
    assert_allclose(figures["rmse"] / scale, metrics.root_mean_squared_error(**given))
    assert_allclose(figures["mae"] / scale, metrics.mean_absolute_error(**given))
    assert "Rows: 99 used, 2 dropped" in run(*arguments)[1]
    assert "--target" in run("score", "m.json", "new.csv")[2]


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_standard_input(tmp_path, path):
    arguments = ["fit", path, "--categorical", "city", "--json", "--plot", tmp_path / "p.png"]
    out = subprocess.check_output([*COMMAND, *arguments], input=gzip.compress(TABLE.encode()))
    assert_allclose(json.loads(out)["coef"], [2, 3])


def test_reading_numbers_and_text_does_not_import_pandas(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE + "$5,b,14\n")
    code = (
        "import gdcore, sys; gdcore.fit_file(sys.argv[1], categorical='city'); print(*sys.modules)"
    )
    assert (
        "pandas"
        not in subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    )


def test_spaces_within_quotes_are_kept_in_aligned_text(run, tmp_path):
    (tmp_path / "a.txt").write_text('name   x  y\n"a  b"  1  3\n"c"  2  5\n')
    run("fit", "a.txt", "--output", "m.json")
    assert run("predict", "m.json", "a.txt", "--keep", "name")[1].splitlines()[1] == "a  b,3.0"


def test_score_finds_an_unnamed_target_by_position(run, tmp_path):
    (tmp_path / "bare.csv").write_text(rows := "1.5,4\n2.5,6\n3.5,8\n")
    (tmp_path / "named.csv").write_text("x,y\n" + rows)
    run("fit", "bare.csv", "--output", "m.json")
    assert json.loads(run("score", "m.json", "named.csv", "--json")[1])["r_squared"] == 1
