"""A fit as a table for people: as text, as HTML, or as a frame."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from gdcore._sources.labels import level_name
from gdcore._typing import Array

# For each column of `to_frame`: its heading in a summary, and its format.
STYLES = {
    "coef": ("coefficient", ".10g"),
    "std_error": ("std error", ".6g"),
    "t": ("t", ".4g"),
    "p": ("p", ".3g"),
    "lower": ("2.5%", ".6g"),
    "upper": ("97.5%", ".6g"),
}
MOST_HTML_ROWS = 200


class _Section(NamedTuple):
    """What is said of one target."""

    title: str | None
    columns: dict[str, list[str]]
    quality: list[str]


def summarise(result: Any) -> str:
    """One table for each target, then how the fit went."""
    lines, names = [], result.parameter_names
    for title, columns, quality in _sections(result):
        lines += [] if title is None else [title, ""]
        lines += [*tabulate(names, columns), "", *quality]
        lines += [""] if result.coef.ndim == 2 else []
    return "\n".join([*lines, *_footer(result)])


def as_html(result: Any) -> str:
    """The same for a notebook. The classes keep it from reading a $ in a name as mathematics."""

    def row(cells: Sequence[str], tag: str) -> str:
        first, *rest = (escape(printable(cell)) for cell in cells)
        return f"<tr><th>{first}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in rest)}</tr>"

    parts, names = [], result.parameter_names
    for title, columns, quality in _sections(result, MOST_HTML_ROWS):
        parts += [] if title is None else [f"<p>{escape(title)}</p>"]
        parts += ["<table><thead>", row(["", *columns], "th"), "</thead><tbody>"]
        parts += [row(cells, "td") for cells in zip(names, *columns.values(), strict=False)]
        if len(names) > MOST_HTML_ROWS:
            quality.insert(0, f"The other {len(names) - MOST_HTML_ROWS:,} rows are in to_frame().")
        parts += ["</tbody></table>", f"<p>{'<br>'.join(quality)}</p>"]
    parts.append(f"<p>{'<br>'.join(map(escape, _footer(result)))}</p>")
    return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"


def as_frame(result: Any, level: float) -> Any:
    """A row for each parameter, or for each target and parameter."""
    import pandas as pd

    index = pd.Index(result.parameter_names, name="parameter")
    if result.coef.ndim == 2:
        targets = result.target_names or range(len(result.coef))
        index = pd.MultiIndex.from_product([targets, index], names=["target", "parameter"])
    return pd.DataFrame({name: v.ravel() for name, v in _figures(result, level).items()}, index)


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
    """What a fit to a file did not use, and what any categories are measured against."""
    notes = [f"Left out: {name} ({reason})" for name, reason in result.left_out.items()]
    notes += [
        f"Baseline of {name}: {levels[0]}"
        for name, levels in result.categories.items()
        if level_name(name, levels[0]) not in (result.feature_names or ())
    ]
    return [printable(note) for note in notes]


def _figures(result: Any, level: float = 0.95) -> dict[str, Array]:
    """Each with a row for each target."""
    figures = [result.parameters]
    if result.std_errors is not None:
        bounds = np.moveaxis(result.conf_int(level), -1, 0)
        figures += [result.parameter_std_errors, result.t_values, result.p_values, *bounds]
    return dict(zip(STYLES, map(np.atleast_2d, figures), strict=False))


def _sections(result: Any, most_rows: int | None = None) -> Iterator[_Section]:
    figures, quality = _figures(result), _quality(result)
    for t in range(len(figures["coef"])):
        title = None
        if result.target_name is not None or result.coef.ndim == 2:
            name = result.target_names[t] if result.target_names else result.target_name
            title = f"Target: {t if name is None else printable(name)}"
        columns = {
            STYLES[name][0]: [format(value, STYLES[name][1]) for value in values[t, :most_rows]]
            for name, values in figures.items()
        }
        shown = ([f"{k} {v[t]:.6g}" for k, v in line.items() if v[t] == v[t]] for line in quality)
        yield _Section(title, columns, [", ".join(line) for line in shown if line])


def _quality(result: Any) -> list[dict[str, Array]]:
    lines = [{"R²": result.r_squared, "adjusted R²": result.adjusted_r_squared}]
    lines[0]["within R²"] = result.within_r_squared
    if result.cov_type:
        lines.append(
            {"Log-likelihood": result.log_likelihood, "AIC": result.aic, "BIC": result.bic}
        )
    return [{k: np.atleast_1d(v) for k, v in line.items() if v is not None} for line in lines]


def _span(values: Any) -> str:
    return " to ".join(f"{end:g}" for end in dict.fromkeys([np.min(values), np.max(values)]))


def _footer(result: Any) -> list[str]:
    dropped = f", {result.n_dropped:,} dropped" if result.n_dropped or result.target_name else ""
    outcome = "" if result.converged else f", not converged ({result.stop_reason})"
    lines = [
        f"RMSE {result.rmse:.6g}",
        f"Rows: {result.n_rows:,} used{dropped}",
        f"Method: {result.method}{outcome}",
    ]
    if np.any(result.ridge):
        lines.append(f"Ridge: {_span(result.ridge)}")
    if np.any(result.l1):
        n_zeros = np.count_nonzero(result.coef == 0)
        lines.append(f"L1: {_span(result.l1)}, which leaves {n_zeros:,} at zero")
    if result.bounds:
        lower, upper = result.bounds
        n_held = np.count_nonzero((result.coef == lower) | (result.coef == upper))
        lines.append(f"Bounds: lower {_span(lower)}, upper {_span(upper)}, with {n_held:,} on one")
    for name, effects in (result.fixed_effects or {}).items():
        lines.append(f"Fixed effect: {printable(name)}, {len(effects):,} levels")
    if result.n_singletons:
        lines.append(f"Singletons: {result.n_singletons:,} rows left out")
    lines += left_out_notes(result)
    d = result.coef.shape[-1]
    if result.rank is not None and result.rank < d:
        lines.append(
            f"Rank: {result.rank} of {d} columns, so these are the shortest of tied coefficients"
        )
    return lines if result.std_errors is None else lines + _notes_on_errors(result)


def _notes_on_errors(result: Any) -> list[str]:
    kind = result.cov_type + ("" if result.lags is None else f" with {result.lags:,} lags")
    if result.n_clusters:
        kind += f" ({' and '.join(f'{count:,}' for count in result.n_clusters)} clusters)"
    lines = [f"Standard errors: {kind}, {result.df_inference:,} degrees of freedom"]
    if result.is_cov_repaired:
        lines.append("The two-way covariance had negative eigenvalues, which were set to zero")
    if result.df_resid <= 0:
        lines.append("nan: no rows are left over to estimate the noise from")
    elif np.isnan(result.std_errors).any():
        lines.append("nan: constant or dependent columns leave this coefficient undetermined")
    return lines
