"""Results as the docs' tables and chart."""

import re
from pathlib import Path
from statistics import geometric_mean

DOCS = Path(__file__).parent.parent / "docs"


def describe(results):
    machine = results["machine"]
    build = machine["gdcore"]
    blas = ", ".join(
        sorted(
            {f"{pool['internal_api']} on {pool['architecture']} kernels" for pool in build["blas"]}
        )
    )
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return (
        f"{machine['date']}. {machine['cpu']}, {build['n_threads']} threads. "
        f"gdcore on {build['kernel']} kernels, compiler {build['compiler']}; {blas}. "
        f"Python {machine['python']}, {versions}."
    )


def peers_of(row, accurate_only=False):
    """Fastest first. An accurate peer gets 11 digits, or comes within one of gdcore."""
    names = sorted((name for name in row["seconds"] if name != "gdcore"), key=row["seconds"].get)
    if accurate_only:
        return [
            name for name in names if row["digits"][name] >= min(11, row["digits"]["gdcore"] - 1)
        ]
    return (
        [row["against"], *(name for name in names if name != row["against"])]
        if "against" in row
        else names
    )


def ratio(row, accurate_only=False):
    peers = peers_of(row, accurate_only)
    if peers and "gdcore" in row["seconds"]:
        return row["seconds"][peers[0]] / row["seconds"]["gdcore"]
    return None


def _time(row, name):
    if name not in row["seconds"]:
        return "missing"
    ms = 1e3 * row["seconds"][name]
    digits = f" ({row['digits'][name]:.0f})" if row["digits"] else ""
    return (f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}") + digits


def cells(row):
    if "seconds" not in row:
        return {
            key.capitalize() if key in ("case", "note") else key: value
            for key, value in row.items()
        }
    peers, speedup = peers_of(row), ratio(row)
    notes = [f"{name} {_time(row, name)}" for name in [*peers[1:], *row["missing"]]]
    is_short = speedup and row["target"] and speedup < row["target"]
    return {
        "Case": row["case"],
        "gdcore": _time(row, "gdcore"),
        "Peer": f"{peers[0]} {_time(row, peers[0])}" if peers else "",
        "Ratio": f"{speedup:.{0 if speedup >= 20 else 1 if speedup >= 3 else 2}f}×"
        if speedup
        else "",
        "Target": f"{row['target']:g}×" + " **missed**" * bool(is_short) if row["target"] else "",
        "Note": "; ".join(filter(None, [row.get("note"), *notes])),
    }


def footer(suite, rows):
    if suite == "steps" and rows:
        return f"Geometric mean: {geometric_mean(map(ratio, rows)):.2f}× (target 2×)."
    large = [ratio(row) for row in rows if row.get("megabytes", 0) > 10]
    if suite != "sweep" or not large:
        return ""
    losses = [row for row in rows if row["megabytes"] > 0.1 and (ratio(row, True) or 1) < 1]
    listed = "; ".join(f"{row['case']}: {ratio(row, True):.2f}×" for row in losses)
    return (
        f"Geometric mean of the {len(large)} cases over 10 MB: {geometric_mean(large):.2f}× "
        "the fastest peer (target 3×). "
        f"Cases over 100 KB slower than an accurate peer: {listed or 'none'}."
    )


def table(rows):
    rows = [cells(row) for row in rows]
    headings = [h for h in max(rows, key=len) if any(row.get(h) for row in rows)]
    lines = [
        headings,
        ["---"] * len(headings),
        *([row.get(h, "") for h in headings] for row in rows),
    ]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def update_docs(results, is_whole):
    """Replace what stands between <!-- name --> and <!-- end -->.

    A suite that is run alone names its own machine, since the other tables may be from another.
    """
    blocks = {"machine": describe(results)} if is_whole else {}
    for suite, rows in results["suites"].items():
        seed = f" Seed {results['seed']}." * (suite == "sweep")
        blocks[suite] = f"{table(rows)}\n\n{footer(suite, rows)}{seed}".strip()
        blocks[suite] += "" if is_whole else f"\n\nMeasured on {describe(results)}"
    page = DOCS / "benchmarks.md"
    text = page.read_text()
    for name, block in blocks.items():
        text = re.sub(
            rf"(<!-- {name} -->).*?(<!-- end -->)",
            lambda m, block=block: f"{m[1]}\n{block}\n{m[2]}",
            text,
            flags=re.S,
        )
    page.write_text(text)
    if "fit" in results["suites"]:
        chart([row for row in results["suites"]["fit"] if row["headline"]])
    if "widths" in results["suites"]:
        chart_widths(results["suites"]["widths"])


def chart(rows):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    ax = figure.subplots()
    longest = max(map(ratio, rows))
    for k, row in enumerate(rows):
        for offset, name, colour in [
            (-0.2, "gdcore", "#d9541e"),
            (0.2, peers_of(row)[0], "#9aa5b1"),
        ]:
            seconds = row["seconds"][name]
            bar = ax.barh(k + offset, seconds / row["seconds"]["gdcore"], 0.38, color=colour)
            ax.bar_label(
                bar,
                [f"{name}: {1e3 * seconds:,.0f} ms, {row['digits'][name]:.0f} digits"],
                padding=4,
                fontsize=9,
            )
    ax.set_yticks(range(len(rows)), [row["case"] for row in rows])
    ax.set(
        xlim=(0, 1.75 * longest),
        xlabel="time, as a multiple of gdcore's",
        title="gdcore.fit beside the fastest peer",
    )
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


def chart_widths(rows):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    heights = sorted({row["rows"] for row in rows})
    for ax, n in zip(figure.subplots(1, len(heights), squeeze=False)[0], heights, strict=True):
        own = [row for row in rows if row["rows"] == n]
        for name, colour in [("scikit-learn", "#9aa5b1"), ("gdcore", "#d9541e")]:
            times = [1e3 * row["seconds"][name] for row in own]
            ax.loglog([row["width"] for row in own], times, "o-", color=colour, label=name)
        ax.set(title=f"Two one-hot factors, {n:,} rows", xlabel="columns", ylabel="milliseconds")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    figure.savefig(DOCS / "images" / "widths.png", dpi=110)
