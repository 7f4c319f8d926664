"""Every size at which the code changes route, and a fit on the far side of it.

Those that Python can reach are lowered, so that small data crosses them. Those compiled into C
each have a shape that does.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from routes import ROUTES, regression

import _gdcore
import gdcore
from gdcore import _accumulator, _prediction, reference
from gdcore._solvers import costs, descent, methods
from gdcore._sources import block, dask, table

LOWERED = {
    "blas_columns": ([_gdcore.thresholds], 1),
    "threaded_columns": ([_gdcore.thresholds], 1),
    "few_right_sides": ([_gdcore.thresholds], 0),
    "symv_columns": ([_gdcore.thresholds], 1),
    "target_batch": ([_gdcore.thresholds], 1),
    "read": ([_gdcore.thresholds], 0.05),  # which takes float32 products and conjugate directions
    "call": ([_gdcore.thresholds], 0.0),
    "SAMPLE_ROWS": ([methods], 4),
    "FEW_COLUMNS": ([costs], 0),
    "MOST_SPARSE_COLUMNS": ([costs], 1),
    "free_values": ([_gdcore.thresholds], 0),
    "WORK_PER_CALL": ([descent], 1),
    "PIECE_VALUES": ([block], 40),
    "CONVERTED_VALUES": ([table], 40),
    "DIRECT_VALUES": ([table], 400),
    "FAN_IN": ([dask], 2),
    "HELD_COLUMNS": ([_accumulator], 1),
    "MANY": ([_prediction], 1),
}

# Rows, columns, targets and layout, with the constants that they exceed.
SHAPES = [
    (70, 5, 3, "C", "NARROW_COLUMNS MAX_TARGETS STRIP STREAMS BUNDLE TILE PANEL_ROWS"),
    (140_000, 2, 1, "C", "NARROW_ROWS PANELS_PER_SUM ROWS_PER_SUM FETCH_ROWS GD_WORK_PER_THREAD"),
    (17_000, 9, 1, "C", "GROUPS_PER_SUM COLUMN_BYTES HEIGHT SHORT_PANEL_HEIGHT"),
    (2600, 50, 3, "sparse", "ROWS_PER_LOOK BLOCK_WORDS GD_SMALL_BYTES"),
    (2600, 50, 3, "strided", "BAND SHARED_BYTES CACHED_TILE_VALUES"),
    (2600, 50, 1, "F", "L1_BYTES L2_BYTES SHORTEST_RUN LONGEST_RUN"),
    (4000, 300, 1, "F", "CACHED_BYTES L3_BYTES PANEL_VALUES WORK_PER_PART"),
    (300, 5000, 1, "strided F", "MOST_TILE_VALUES"),
    (9000, 700, 1, "C", "WORK_PER_POLL SHORT_WORK MAX_PARTS_PER_THREAD"),
    (2700, 1300, 1, "C", "BLAS_HEIGHT MAX_PANEL_HEIGHT HUGE_BYTES"),
]

ELSEWHERE = {
    "TILE_BYTES": "test_families.test_it_matches_the_reference",
    "LEAST_TILE_ROWS": "test_families.test_it_matches_the_reference",
    "MOST_TILE_ROWS": "test_families.test_it_matches_the_reference",
    "CACHED_CELLS": "test_sparse.test_the_gradient_of_more_columns_than_the_cache_holds",
    "JACOBI_COLUMNS": "test_lstsq.test_it_matches_numpy",
    "FEW_RELATIONS": "test_thresholds.test_many_relations_under_a_ridge",
    "UNEVEN_SIZES": "test_rank.test_a_tie_that_a_small_part_of_a_large_total_decides",
    "EVEN_INVERSE_NORM": "test_groups.test_fewer_rows_than_wild_columns",
    "GD_CODED_PRECISION": "test_levels.test_many_rows_of_few_levels",
    "FEW_LEVELS": "test_levels.test_identifiers_are_refused",
    "LEAST_CHUNK_ROWS": "test_frames.test_columns_in_chunks",
    "MANY_NUMERIC_LEVELS": "test_levels.test_numbers_that_were_read_as_text",
    "SLOTS_PER_ROW": "test_correlated_errors.test_labels_of_any_type",
    "LOGGED_ROWS": "test_inference.test_every_route_agrees",
    "LOOKED_AT_ROWS": "test_levels.test_many_rows_of_few_levels",
    "FLAT": "test_effects.test_a_chain_under_weights_of_any_size",
    "PATIENCE": "test_effects.test_a_redundant_factor_under_wild_weights",
    "NEAR_GOAL": "test_effects.test_a_redundant_factor_under_wild_weights",
    "TRIAL_STEPS": "test_effects.test_poorly_connected_panels",
    "SLOW_STEPS": "test_effects.test_poorly_connected_panels",
    "MANY_TIED": "test_one_hot.test_the_closed_form_with_many_tied_columns",
    "ONE_HOT_PASSES": "test_one_hot.test_the_dense_answer",
    "CLEAR_OF_ROUNDING": "test_one_hot.test_the_dense_answer",
    "LEAST_NEW": "test_one_hot.test_the_dense_answer",
    "UNEVEN_TIES": "test_sparse.test_ties_among_very_uneven_columns",
    "FLAT_TIES": "test_one_hot.test_other_ties_are_broken_by_steps_if_a_factor_is_dear",
    "LEAST_LEVELS": "test_one_hot.test_the_dense_answer",
    "MOST_NUMBERS": "test_one_hot.test_many_other_columns",
    "MOST_FILLING": "test_one_hot.test_many_other_columns",
    "LEAST_STEPS_FOR_TIES": "test_one_hot.test_other_ties_are_broken_by_steps_if_a_factor_is_dear",
    "HARMLESS_CONDITION": "test_one_hot.test_timestamps_beside_any_sparse_columns",
    "GD_FEW_LEVELS": "test_effects.test_poorly_connected_panels",
    "SORTED_BY_INSERTION": "test_effects.test_poorly_connected_panels",
    "PENALTY_ROWS": "test_thresholds.test_many_relations_under_a_ridge",
    "GD_WELL_PENALISED": "test_thresholds.test_many_relations_under_a_ridge",
    "LARGEST_LINK": "test_thresholds.test_many_relations_under_a_ridge",
    "GD_LARGEST_DRIFT": "test_thresholds.test_a_mean_far_from_the_typical_row",
    "SLOWEST_CONTRACTION": "test_accuracy, whose condition numbers run from 1 to 1e10",
    "WORK_PER_NEW_THREAD": "test_manners.test_forks_after_another_librarys_team",
    "MOST_PROBE_STEPS": "test_sparse.test_the_shortest_solution_without_a_factor",
    "lane_work": "test_groups.test_the_answer_is_the_same_by_every_route",
    "member_values": "test_groups.test_the_answer_is_the_same_by_every_route",
    "NEGLIGIBLE_HALVINGS": "test_rolling.test_rows_whose_weight_has_decayed_to_nothing",
    "MOST_SCALED_STEPS": "test_sparse.test_the_shortest_solution_without_a_factor",
}
# The designs of many.py cross these, as do the many groups and the long series that are fitted.
OF_MANY_FITS = """
    MOST_GROUPS_PER_ITEM VALUES_PER_ITEM WIDEST_BASIS FIRST_SLOT_BITS STRIP_ROWS WIDEST_TILE
    ROBUST_ACCURACY GOOD_INVERSE FAINT_TARGET MOMENTS_INVERSE_NORM GD_LARGEST_SQUARE
    GD_LARGEST_WEIGHT NOISE_ALLOWED NOISE_ALLOWED_PER_ROOT_STEP WINDOWS_PER_ITEM WORK_PER_ADVANCE
    GD_FACTOR_ACCURACY
    CORRECTABLE_ACCURACY
    CLEAR_OF_NOISE WIDE_INVERSE_NORM LEAST_REMAINDER ROWS_PER_READ MOST_LINES_AHEAD
"""
# The fixture `fit` and the designs of test_lasso.py and test_sklearn_lasso.py cross these.
OF_THE_LASSO = """
    GD_TIGHT FIRM_RIDGE WELL_APART CLEAR_OF_GRAM_NOISE LEAST_LINK FAINTEST_LINK FIRST_ADMISSIONS
    SLOW_SWEEP ROUND_REDUCTION OF_PENALTY LEAST_CURVATURE LEAST_NULL_SHARE LEAST_RIDGE
    SCREENING_PASSES MOST_STREAMED_COLUMNS LEAST_CANDIDATES MOST_NEAR
    RESIDUALS_AT_ONCE FREE_FAILURES FEW_TIES GD_SIDES
"""
NOT_THRESHOLDS = """
    LOSS_WORK WORK_PER_SIGNAL_CHECK MOST_NEWTON_STEPS MOST_POLISHES
    CACHE_LINE FORKED_WITHOUT_EXEC GD_N_SAMPLES GD_READ_WORK HAS_FMA LANES LARGEST_PENALTY_EXPONENT
    MAX_ITER MOST_CORRECTIONS MOST_DOUBLINGS MOST_LANCZOS_STEPS MOST_NAMED MOST_SHORTENINGS
    NEGLIGIBLE POWER_ITERATIONS SAMPLED_ROWS STAGES STEPS_TO_GREATEST TYPICAL_STEPS WAKING_SECONDS
    GD_COMPUTED_ROUNDING GD_EXACT_TOL MOST_SHIFTS MOST_SWEEPS PRODUCT SLOWEST_PROGRESS UNPACKING
    WIDTH WILD STREAM_AHEAD CELLS_AHEAD ERRORS_DETOUR GOLDEN_RATIO SECONDS_PER_REPORT SIZE_CLASSES
    GD_MOST_LANES GD_MIXED ROWS_AHEAD
    GLANCED_ROWS FIRST_REDUCTION LATER_REDUCTION LEAST_CONTRACTION MOST_RESIDUAL
    LABELS_AHEAD CODES_AHEAD GD_BATCH BATCH_VECTORS MOST_NAMES MOST_ROUNDS MOST_REFINEMENTS
"""


def test_every_threshold_is_listed():
    root = Path(__file__).parent.parent
    native = "".join(path.read_text() for path in root.glob("src/**/*.[ch]"))
    patterns = "gdcore/_so*/*.py", "gdcore/_lasso/*.py", "src/*.pxi"
    python = "".join(path.read_text() for pattern in patterns for path in root.glob(pattern))
    found = re.findall(r"^#define (\w+) [(\d]", native, re.M)
    found += re.findall(r"^ *([A-Z][A-Z_]+) = [\d_]+(?: << \d+)?(?:$|  #)", python, re.M)
    found += [name for name in dir(_gdcore.thresholds) if not name.startswith("_")]
    crossed = " ".join(shape[-1] for shape in SHAPES) + OF_MANY_FITS + OF_THE_LASSO
    assert set(found) <= {*LOWERED, *ELSEWHERE, *crossed.split(), *NOT_THRESHOLDS.split()}


def designs():
    X, y = regression(150, 9, correlation=0.5)
    X = np.round(16 * X) / 16
    rng = np.random.default_rng(0)
    yield X, y
    yield X.astype("f4"), y
    yield np.column_stack([X, X[:, 0] - X[:, 1], rng.poisson(2, 150)]), y
    yield X[:, :2].astype(">f8"), rng.normal(size=(150, 11))
    yield regression(7, 40)


@pytest.mark.parametrize("name", LOWERED)
def test_the_answer_is_the_same_beyond_each_threshold(kernel, monkeypatch, name):
    owners, value = LOWERED[name]
    for owner in owners:
        monkeypatch.setattr(owner, name, value)
    for X, y in designs():
        for options in ({}, {"sample_weight": np.arange(len(y)) % 3, "ridge": 0.5}):
            expected = reference.closed_form(X, y, **options)
            for route in (
                "auto",
                "cg",
                "gd",
                "sparse",
                "chunks",
                "dask",
                "read once",
                "ridge path",
            ):
                given = X.astype("f8") if route == "sparse" else X
                result = ROUTES[route][0](given, y, **options)
                assert_allclose(result.coef, expected.coef, atol=1e-8, err_msg=route)
            assert_allclose(result.predict(X), X @ result.coef.T + result.intercept, atol=1e-12)


@pytest.mark.parametrize("route", ["auto", "read once"])
@pytest.mark.parametrize("ridge", [0.0, 1e-3, 1e4])
@pytest.mark.parametrize("n_relations", [3, 40])
def test_many_relations_under_a_ridge(n_relations, ridge, route):
    rng = np.random.default_rng(0)
    basis, y, unit = rng.integers(-9, 9, (400, 110)), rng.normal(size=400), np.eye(110)
    links = np.hstack([unit, 8 * unit[:, :n_relations] - unit[:, -n_relations:]])
    X, span = basis @ links, np.linalg.qr(links.T)[0]
    expected = span @ reference.closed_form(X @ span, y, ridge=ridge).coef
    assert_allclose(ROUTES[route][0](X, y, ridge=ridge).coef, expected, atol=1e-13)


@pytest.mark.parametrize("outlier", [1e2, 1e8])
def test_a_mean_far_from_the_typical_row(outlier):
    X, y = regression(5000, 3)
    weights = np.where(np.arange(5000) % 50 == 7, 1, 1e-30)
    X[weights == 1] += outlier
    expected = reference.closed_form(X[weights == 1] - outlier, y[weights == 1])
    assert_allclose(gdcore.fit(X, y, sample_weight=weights).coef, expected.coef, rtol=1e-9)


LAYOUTS = {
    "C": np.asarray,
    "F": np.asfortranarray,
    "sparse": scipy.sparse.csr_array,
    "strided": lambda X: np.repeat(X, 2, 1)[:, ::2],
    "strided F": lambda X: np.asfortranarray(np.repeat(X, 2, 0))[::2],
}


@pytest.fixture(scope="module", params=SHAPES, ids=lambda shape: "-".join(map(str, shape[:4])))
def large(request):
    n, d, n_targets, layout, _ = request.param
    rng = np.random.default_rng(n)
    X, y = rng.normal(1, size=(n, d)), rng.normal(size=(n, n_targets))
    return X, LAYOUTS[layout](X), y, reference.closed_form(X, y)


def test_shapes_that_cross_the_compiled_thresholds(kernel, large):
    X, given, y, expected = large
    results = [
        gdcore.fit(given, y, method="closed_form", tol=tol, n_threads=2) for tol in (None, 1e-15)
    ]
    if X.shape[1] < 1000:
        results += [
            gdcore.fit(given, y, method="cg"),
            gdcore.Accumulator().update(given, y).solve(),
        ]
    for result in results:
        assert_allclose(result.coef, expected.coef, atol=1e-12)
    found = gdcore.loss_and_gradient(given, y, 2 * expected.coef)[1]
    assert_allclose(found, reference.loss_and_gradient(X, y, 2 * expected.coef, 0)[1], atol=1e-11)
