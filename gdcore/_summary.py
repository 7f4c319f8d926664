"""A fit as a table for people."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gdcore._typing import Array


def summarise(result: Any) -> str:
    """One table for each target, then how the fit went."""
    coef = np.atleast_2d(result.coef)
    names = ["intercept", *(result.feature_names or (f"x{j}" for j in range(coef.shape[1])))]
    shown = slice(0 if result.fit_intercept else 1, None)
    lines = []
    for t, row in enumerate(coef):
        values = np.append(np.atleast_1d(result.intercept)[t], row)[shown]
        columns = {"coefficient": [f"{value:.10g}" for value in values]}
        r_squared = np.atleast_1d(result.r_squared)[t]
        quality = f"R² {r_squared:.6g}"
        if result.std_errors is not None:
            of_intercept = np.atleast_1d(result.intercept_std_error)[t]
            errors = np.append(of_intercept, np.atleast_2d(result.std_errors)[t])[shown]
            columns |= _inference(values, errors, result.df_resid)
            if result.df_resid > 0:
                df_model = result.rank + result.fit_intercept - result.has_constant
                adjusted = 1 - (1 - r_squared) * (result.df_resid + df_model) / result.df_resid
                quality += f", adjusted R² {adjusted:.6g}"
        if result.target_name is not None or result.coef.ndim == 2:
            name = result.target_names[t] if result.target_names else result.target_name
            lines += [f"Target: {t if name is None else printable(name)}", ""]
        lines += [*tabulate(names[shown], columns), "", quality]
        lines += [""] if result.coef.ndim == 2 else []
    return "\n".join([*lines, *_footer(result)])


def tabulate(names: Sequence[str], columns: dict[str, list[str]]) -> list[str]:
    """Names to the left, and each column aligned to the right under its heading."""
    labels = ["", *map(printable, names)]
    width = max(map(len, labels))
    lines = [label.ljust(width) for label in labels]
    for heading, cells in columns.items():
        width = 2 + max(map(len, [heading, *cells]))
        lines = [
            line + cell.rjust(width) for line, cell in zip(lines, [heading, *cells], strict=True)
        ]
    return lines


def printable(text: str) -> str:
    """Text with line breaks and terminal controls spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def left_out_notes(result: Any) -> list[str]:
    """What a fit to a file did not use, and what its categories are measured against."""
    notes = [f"Left out: {name} ({reason})" for name, reason in result.left_out.items()]
    notes += [
        f"Baseline of {name}: {levels[0]}"
        for name, levels in result.categories.items()
        if f"{name}[{levels[0]}]" not in (result.feature_names or ())
    ]
    return [printable(note) for note in notes]


def _inference(values: Array, errors: Array, df_resid: int) -> dict[str, list[str]]:
    from scipy import special

    with np.errstate(all="ignore"):
        t = values / errors
        margin = special.stdtrit(df_resid, 0.975) * errors
        columns = {
            "std error": (errors, ".6g"),
            "t": (t, ".4g"),
            "p": (2 * special.stdtr(df_resid, -abs(t)), ".3g"),
            "2.5%": (values - margin, ".6g"),
            "97.5%": (values + margin, ".6g"),
        }
    return {name: [format(x, style) for x in column] for name, (column, style) in columns.items()}


def _footer(result: Any) -> list[str]:
    dropped = f", {result.n_dropped:,} dropped" if result.target_name is not None else ""
    outcome = "" if result.converged else f", not converged ({result.stop_reason})"
    lines = [
        f"RMSE {result.rmse:.6g}",
        f"Rows: {result.n_rows:,} used{dropped}",
        f"Method: {result.method}{outcome}",
    ]
    if np.any(result.ridge):
        ends = dict.fromkeys([np.min(result.ridge), np.max(result.ridge)])
        lines.append("Ridge: " + " to ".join(f"{ridge:g}" for ridge in ends))
    lines += left_out_notes(result)
    d = result.coef.shape[-1]
    if result.rank is not None and result.rank < d:
        lines.append(
            f"Rank: {result.rank} of {d} columns, so these are the shortest of tied coefficients"
        )
    if result.std_errors is not None:
        lines.append(f"Standard errors: {result.cov_type}, {result.df_resid:,} degrees of freedom")
        if result.df_resid <= 0:
            lines.append("nan: no rows are left over to estimate the noise from")
        elif np.isnan(result.std_errors).any():
            lines.append("nan: constant or dependent columns leave this coefficient undetermined")
    return lines
