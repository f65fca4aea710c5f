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


def titled(rows: pd.DataFrame, texts: dict[str, str], numbers: dict[str, tuple[str, str]]) -> str:
    """A table of the named columns. Each text has a title, and each number a title and a format."""
    titles = texts | {name: title for name, (title, _) in numbers.items()}
    return markdown(rows[list(titles)].rename(columns=titles), dict(numbers.values()))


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
    means = rows[["relative_loss", "relative_time", "seconds"]].agg(gmean)
    means["median_loss"] = rows["relative_loss"].median()
    ran_every_table = rows.size() == rows.size().max()
    ranked = means[ran_every_table].sort_values("relative_loss").reset_index()
    columns = {
        "relative_loss": ("Loss", "{:.3f}"),
        "median_loss": ("Median loss", "{:.3f}"),
        "relative_time": ("Time", "{:.2f}"),
        "seconds": ("Seconds a fold", "{:.1f}"),
    }
    return titled(ranked, {"framework": "Model"}, columns)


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
    columns = {
        "auc": ("AUC", "{:.4f}"),
        "loss": ("Log loss", "{:.3f}"),
        "seconds": ("Seconds a fold", "{:.2f}"),
    }
    return titled(table.reset_index(), {"framework": "Model"}, columns)


def official_size() -> str:
    rows = read("scores").query("framework == 'Boosted-TabPFN'")
    weights = {"unseen": "`mini`", "official-size": "official size"}
    table = rows.groupby("suite")["seconds"].agg(Typical=gmean, Quickest="min", Slowest="max")
    table = table.loc[list(weights)].rename(weights)
    return markdown(table.rename_axis("Weights").reset_index(), dict.fromkeys(table, "{:.1f} s"))


def predicting() -> str:
    rows = read("speed").query(
        "case == 'predict' and (backbone == 'mini' or method == 'Boosted-TabPFN')"
    )
    rows = rows.assign(
        target=rows["suite"].str.removeprefix("mixed "),
        model=rows["method"].mask(rows["backbone"] != "mini", rows["method"] + ", official size"),
    )
    columns = {
        "fit_seconds": ("Fit (s)", "{:.1f}"),
        "latency_ms": ("One row (ms)", "{:.1f}"),
        "predict_seconds": ("30,000 rows (s)", "{:.2f}"),
        "ten_calls_seconds": ("In ten calls (s)", "{:.2f}"),
        "loss": ("Loss", "{:.3f}"),
    }
    texts = {"target": "Target", "model": "Model"}
    return titled(rows.sort_values(["target", "model"]), texts, columns)


def long_file() -> str:
    columns = {
        "rows_a_second": ("Rows a second", "{:,.0f}"),
        "short_mib": ("Peak MiB, 1 million rows", "{:,.0f}"),
        "long_mib": ("10 million", "{:,.0f}"),
    }
    return titled(read("long-file"), {"framework": "Model"}, columns)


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
            "Weights": rows["backbone"].map({"mini": "`mini`"}).fillna("official size"),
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
    return titled(read("speed").query("case == 'scale'"), {"method": "Model"}, columns)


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
    return titled(rows, {"suite": "Suite", "threshold": "Threshold"}, columns)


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
