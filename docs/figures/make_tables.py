"""Rewrites the tables of the README and the docs from the result files beside this one.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from tabpfn_ext.studies.speed.summary import speed_ups

HERE = Path(__file__).parent
PAGES = [HERE.parents[1] / "README.md", *sorted(HERE.parent.glob("*.md"))]
PUBLISHED = HERE.parents[1] / "tabpfn_ext" / "report" / "published"
MARKED = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
RANDOM_WEIGHTS = "random-official-size.ckpt"


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(HERE / f"{name}.csv", dtype={"threshold": str})


def markdown(table: pd.DataFrame, styles: Mapping[str, str]) -> str:
    """`styles` has a format for each column of numbers. The other columns are text."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    rows = (
        line(
            "" if pd.isna(cell) else styles.get(name, "{}").format(cell)
            for name, cell in row.items()
        )
        for row in table.to_dict("records")
    )
    rule = line("--:" if name in styles else "---" for name in table)
    return line(table.columns) + rule + "".join(rows)


def suite_scores(suite: str) -> pd.DataFrame:
    return read("scores").query("benchmark == @suite")


def scores(suite: str, by_table: bool) -> str:
    rows = suite_scores(suite)
    title = "Mean AUC"
    grid = rows.pivot_table("auc", "framework", "task")
    means = rows.groupby("framework")[["logloss", "seconds"]].mean()
    table = (grid if by_table else grid[[]]).assign(**{title: grid.mean(axis=1, skipna=False)})
    table = table.join(means.rename(columns={"logloss": "Log loss", "seconds": "Seconds a fold"}))
    styles = dict.fromkeys(table, "{:.3f}") | {title: "{:.4f}", "Seconds a fold": "{:.2f}"}
    ranked = table.sort_values(title, ascending=False).rename_axis("Framework").reset_index()
    return markdown(ranked, styles)


def regression() -> str:
    """One row for each table, since twelve would not fit side by side."""
    rows = suite_scores("regression")
    grid = rows.pivot_table("r2", "task", "framework").sort_index(key=lambda name: name.str.lower())
    grid.loc["**Mean R2**"] = grid.mean(skipna=False)
    grid = grid.sort_values("**Mean R2**", axis=1, ascending=False).map("{:.3f}".format)
    grid.loc["Seconds a fold"] = rows.groupby("framework")["seconds"].mean().map("{:.2f}".format)
    return markdown(grid.rename_axis("Table").reset_index(), dict.fromkeys(grid, "{}"))


def headline() -> str:
    board = read("leaderboard")
    names = board["framework"].str.removesuffix(" [mini]")
    means = suite_scores("localization").groupby("framework")[["logloss", "seconds"]].mean()
    table = pd.DataFrame(
        {
            "Framework": names,
            "Elo": board["elo"],
            "Mean AUC": board["auc"],
            "Log loss": names.map(means["logloss"]),
            "Seconds a fold": names.map(means["seconds"]),
        }
    )
    formats = "{:.0f}", "{:.4f}", "{:.3f}", "{:.1f}"
    return markdown(table, dict(zip(table.columns[1:], formats, strict=True)))


def coverage() -> str:
    spread = read("coverage").groupby("framework")["coverage"].agg(["mean", "min", "max"])
    table = spread.set_axis(["Mean coverage", "Lowest table", "Highest table"], axis=1)
    return markdown(table.rename_axis("Framework").reset_index(), dict.fromkeys(table, "{:.1%}"))


def speed_table(chosen: str) -> str:
    rows = speed_ups(read("speed").query("case != 'scale'")).query(chosen)
    weights = rows["backbone"].replace({RANDOM_WEIGHTS: "official size, float32", "mini": "`mini`"})
    table = pd.DataFrame(
        {
            "Ours": rows["ours"],
            "Against": rows["against"],
            "Weights": weights,
            "Engine": rows["engine"],
            "Tables": rows["tables"].astype(str) + " of `" + rows["suite"] + "`",
            "Speed-up": rows["speed_up"],
            "AUC change": -rows["auc_lost"],
        }
    )
    same_everywhere = [name for name in ("Weights", "Engine") if table[name].nunique() == 1]
    styles = {"Speed-up": "{:.2f}x", "AUC change": "{:+z.4f}"}
    return markdown(table.drop(columns=same_everywhere), styles)


def times(chosen: str, keys: list[str]) -> str:
    titles = {
        "fit_seconds": "Fit (s)",
        "predict_seconds": "Predict (s)",
        "latency_ms": "One row (ms)",
        "peak_mib": "Memory (MiB)",
    }
    if keys == ["method"]:  # on a single table, its score belongs beside the times
        titles["auc"] = "AUC"
    medians = read("speed").query(chosen).groupby(keys, sort=False)[list(titles)].median()
    table = medians.sort_index(level=0, sort_remaining=False).rename(columns=titles)
    formats = "{:.2f}", "{:.2f}", "{:.0f}", "{:,.0f}", "{:.4f}"
    styles = dict(zip(titles.values(), formats, strict=False))
    return markdown(table.rename_axis([key.title() for key in keys]).reset_index(), styles)


def shap() -> str:
    return markdown(read("shap").rename(columns=str.title), {"Seconds": "{:.2f}"})


def thresholds() -> str:
    paper = pd.read_csv(PUBLISHED / "early_exit_summary.csv", dtype={"tau": str})
    paper = paper.assign(threshold=paper["tau"].fillna("0"))
    rows = read("thresholds").merge(paper, "left", ["suite", "threshold"], suffixes=("", "_paper"))
    columns = {
        "auc_paper": ("Paper's AUC", "{:.3f}"),
        "exit_layer_paper": ("Paper's exit layer", "{:.1f}"),
        "auc": ("AUC", "{:.4f}"),
        "exit_layer": ("Exit layer", "{:.1f}"),
        "speed_up": ("Speed-up", "{:.2f}x"),
    }
    titles = {name: title for name, (title, _) in columns.items()}
    table = rows[["suite", "threshold", *columns]].rename(columns=titles)
    table = table.rename(columns={"suite": "Suite", "threshold": "Threshold"})
    return markdown(table, dict(columns.values()))


def study(name: str, labels: int, chosen: str = "index == index") -> str:
    """A study's summary, whose first `labels` columns name its rows."""
    table = read(name).query(chosen)
    table.columns = [title.replace("_", " ").replace(" pmlbmini", ",") for title in table]
    return markdown(table, dict.fromkeys(table.columns[labels:], "{:.3f}"))


IS_ENSEMBLE = "ours in ['full depth', 'EarlyExit-TabPFN-auto']"
TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "headline-speed": partial(speed_table, "against.str.contains('stock') and backbone == 'mini'"),
    "localization": partial(scores, "localization", by_table=True),
    "large": partial(scores, "large", by_table=True),
    "pmlbmini": partial(scores, "pmlbmini", by_table=False),
    "regression": regression,
    "coverage": coverage,
    "ensemble-speed": partial(speed_table, IS_ENSEMBLE),
    # Per-query and shared contexts answered different samples of the queries, so they do not meet.
    "local-speed": partial(speed_table, f"not {IS_ENSEMBLE} and against != 'LE-TabPFN'"),
    "times": partial(times, "case in ['ensemble', 'forest']", ["suite", "method"]),
    "scale": partial(times, "case == 'scale'", ["method"]),
    "shap": shap,
    "thresholds": thresholds,
    "layers": partial(study, "layers", 1, "layer in [1, 3, 4, 5, 6, 9, 11, 12]"),
    "bias-variance": partial(study, "bias-variance", 1),
    "readout": partial(study, "readout", 2),
    "localization-study": partial(study, "localization", 3),
}


def with_current_tables(text: str) -> str:
    return MARKED.sub(lambda found: found[1] + TABLES[found[2]]() + found[3], text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text("utf-8")), "utf-8")
