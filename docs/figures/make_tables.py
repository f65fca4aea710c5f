"""Rewrites the tables of the README and the docs from the result files beside this one.

A table stands between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from tabpfn_ext.studies.speed.summary import speed_ups

HERE = Path(__file__).parent
PAGES = [HERE.parents[1] / "README.md", *sorted(HERE.parent.glob("*.md"))]
PUBLISHED = HERE.parents[1] / "tabpfn_ext" / "report" / "published"
MARKED = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
DESIGN_SUITES = ["tuning", "large", "localization", "regression", "mixed"]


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


def weights(backbones: pd.Series) -> pd.Series:
    return backbones.map(lambda name: "`mini`" if name == "mini" else "official size")


def relative_scores() -> pd.DataFrame:
    """The scores, with each loss and time also as a share of CatBoost's on the same table."""
    rows = read("scores")
    rival = rows.query("framework == 'CatBoost'")[["suite", "task", "loss", "seconds"]]
    rows = rows.merge(rival, on=["suite", "task"], suffixes=("", "_rival"))
    return rows.assign(
        relative_loss=rows["loss"] / rows["loss_rival"],
        relative_time=rows["seconds"] / rows["seconds_rival"],
    )


def against_catboost(suites: list[str]) -> str:
    rows = relative_scores().query("suite in @suites").groupby("framework")
    table = rows.agg(
        **{
            "Loss": ("relative_loss", gmean),
            "Median loss": ("relative_loss", "median"),
            "Time": ("relative_time", gmean),
            "Seconds a fold": ("seconds", gmean),
        }
    )
    table = table[rows.size() == rows.size().max()].sort_values("Loss")
    styles = dict(zip(table, ["{:.3f}", "{:.3f}", "{:.2f}", "{:.1f}"], strict=True))
    return markdown(table.rename_axis("Model").reset_index(), styles)


def by_suite() -> str:
    rows = relative_scores().query("suite in @DESIGN_SUITES and framework != 'CatBoost'")
    means = rows.groupby(["framework", "suite"])[["relative_loss", "relative_time"]].agg(gmean)
    cells = means.apply(lambda pair: "{:.3f} ({:.2f})".format(*pair), axis=1).unstack()
    table = cells[DESIGN_SUITES].sort_values("large")
    return markdown(table.rename_axis("Model").reset_index(), dict.fromkeys(table, "{}"))


def unseen_tables() -> str:
    rows = relative_scores().query("suite == 'unseen'")
    table = rows.pivot_table("relative_loss", "task", "framework")
    table = table[["Boosted-TabPFN", "BaseModels", "Forest-TabPFN"]].sort_values("Boosted-TabPFN")
    return markdown(table.rename_axis("Table").reset_index(), dict.fromkeys(table, "{:.3f}"))


def pmlbmini() -> str:
    rows = read("scores").query("suite == 'pmlbmini'").groupby("framework")
    table = rows[["auc", "loss", "seconds"]].mean().sort_values("auc", ascending=False)
    styles = {"AUC": "{:.4f}", "Log loss": "{:.3f}", "Seconds a fold": "{:.2f}"}
    return markdown(table.set_axis(list(styles), axis=1).rename_axis("Model").reset_index(), styles)


def official_size() -> str:
    rows = read("scores").query("framework == 'Boosted-TabPFN'")
    seconds = rows.query("suite in ['unseen', 'official-size']").groupby("suite")["seconds"]
    table = seconds.agg(Typical=gmean, Quickest="min", Slowest="max")[::-1]
    table = table.rename({"unseen": "`mini`", "official-size": "official size"})
    return markdown(table.rename_axis("Weights").reset_index(), dict.fromkeys(table, "{:.1f} s"))


def predicting() -> str:
    rows = read("speed").query(
        "case == 'predict' and (backbone == 'mini' or method == 'Boosted-TabPFN')"
    )
    is_wide = rows["backbone"] != "mini"
    columns = {
        "fit_seconds": ("Fit (s)", "{:.1f}"),
        "latency_ms": ("One row (ms)", "{:.1f}"),
        "predict_seconds": ("30,000 rows (s)", "{:.2f}"),
        "ten_calls_seconds": ("In ten calls (s)", "{:.2f}"),
        "loss": ("Loss", "{:.3f}"),
    }
    table = rows[list(columns)].set_axis([title for title, _ in columns.values()], axis=1)
    table.insert(0, "Model", rows["method"].mask(is_wide, rows["method"] + ", official size"))
    table.insert(0, "Target", rows["suite"].str.removeprefix("mixed "))
    return markdown(table.sort_values(["Target", "Model"]), dict(columns.values()))


def long_file() -> str:
    titles = ["Model", "Rows a second", "Peak MiB, 1 million rows", "10 million"]
    return markdown(
        read("long-file").set_axis(titles, axis=1), dict.fromkeys(titles[1:], "{:,.0f}")
    )


def coverage() -> str:
    spread = read("coverage").groupby("framework")["coverage"].agg(["mean", "min", "max"])
    table = spread.set_axis(["Mean coverage", "Lowest table", "Highest table"], axis=1)
    return markdown(table.rename_axis("Framework").reset_index(), dict.fromkeys(table, "{:.1%}"))


def speed_table(chosen: str) -> str:
    rows = speed_ups(read("speed").query("case not in ['scale', 'predict']")).query(chosen)
    table = pd.DataFrame(
        {
            "Ours": rows["ours"],
            "Against": rows["against"],
            "Weights": weights(rows["backbone"]),
            "Engine": rows["engine"],
            "Tables": rows["tables"].astype(str) + " of `" + rows["suite"] + "`",
            "Speed-up": rows["speed_up"],
            "AUC change": -rows["auc_lost"],
        }
    )
    same_everywhere = [name for name in ("Weights", "Engine") if table[name].nunique() == 1]
    styles = {"Speed-up": "{:.2f}x", "AUC change": "{:+z.4f}"}
    return markdown(table.drop(columns=same_everywhere), styles)


def million_rows() -> str:
    columns = {
        "fit_seconds": ("Fit (s)", "{:.0f}"),
        "predict_seconds": ("Predict (s)", "{:.1f}"),
        "peak_mib": ("Memory (MiB)", "{:,.0f}"),
        "auc": ("AUC", "{:.4f}"),
    }
    table = read("speed").query("case == 'scale'")[["method", *columns]]
    titles = ["Model", *(title for title, _ in columns.values())]
    return markdown(table.set_axis(titles, axis=1), dict(columns.values()))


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


TABLES: dict[str, Callable[[], str]] = {
    "unseen": partial(against_catboost, ["unseen"]),
    "unseen-first-fold": partial(against_catboost, ["unseen-first-fold"]),
    "unseen-tables": unseen_tables,
    "design": partial(against_catboost, DESIGN_SUITES),
    "by-suite": by_suite,
    "pmlbmini": pmlbmini,
    "coverage": coverage,
    "official-size": official_size,
    "predicting": predicting,
    "long-file": long_file,
    "million-rows": million_rows,
    "against-stock": partial(speed_table, "against.str.contains('stock')"),
    "exits": partial(speed_table, "against == 'full depth' or ours == 'LE-EarlyExit-TabPFN'"),
    "shap": shap,
    "thresholds": thresholds,
}


def with_current_tables(text: str) -> str:
    return MARKED.sub(lambda found: found[1] + TABLES[found[2]]() + found[3], text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text("utf-8")), "utf-8")
