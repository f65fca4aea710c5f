"""The benchmark's rows as speed-ups: geometric means over tables, of fit plus predict."""

import pandas as pd
from scipy.stats import gmean

from tabpfn_ext.studies.speed.ensembles import AUTO, CACHED, FULL, STOCK
from tabpfn_ext.studies.speed.local import BOTH, PER_QUERY, SHARED, STOCK_LOOP

# Ours, what it is held against (the fastest of them on each table), and the AUC that both have.
COMPARISONS = (
    (FULL, [STOCK, CACHED], "auc"),
    (AUTO, [STOCK, CACHED], "auc"),
    (PER_QUERY, [STOCK_LOOP], "auc_stock_sample"),
    (SHARED, [PER_QUERY], "auc_sample"),
    (BOTH, [SHARED], "auc"),
)


def speed_ups(rows: pd.DataFrame) -> pd.DataFrame:
    lines = []
    rows = rows.assign(seconds=rows["fit_seconds"] + rows["predict_seconds"])
    for (backbone, suite), part in rows.groupby(["backbone", "suite"], sort=False):
        for method, baselines, auc in COMPARISONS:
            ours = part[part["method"] == method].set_index("task")
            others = part[part["method"].isin(baselines)].sort_values("seconds")
            best = others.drop_duplicates("task").set_index("task")
            if len(ours) and len(best):
                lines.append(
                    {
                        "backbone": backbone,
                        "suite": suite,
                        "ours": method,
                        "against": baselines[0],
                        "tables": len(ours),
                        "speed_up": gmean(best["seconds"] / ours["seconds"]),
                        "auc_lost": (best[auc] - ours[auc]).mean(),
                    }
                )
    return pd.DataFrame(lines)
