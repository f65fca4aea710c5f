import numpy as np
import pandas as pd
import pytest

from tabpfn_ext.datasets.tasks import TableOptions
from tabpfn_ext.datasets.user_files import LabelledFile

TRAINING = "id;price;day;size;label\n" + "".join(
    f"{i:03};0,{i + 1};{i + 1}/02/2024;{['S', 'M', '1'][i % 3]};{'ab'[i % 2]}\n" for i in range(24)
)


@pytest.fixture
def known(tmp_path):
    (tmp_path / "known.csv").write_text(TRAINING)
    return LabelledFile(tmp_path / "known.csv", TableOptions())


def read(known, path):
    return [pd.concat(parts) for parts in zip(*known.read_new_rows(path, print), strict=True)]


def test_all_labelled_rows_are_training_rows(known):
    assert list(known.ids) == ["id"]
    assert known.dataset.features.shape == (24, 3)
    assert known.dataset.n_folds == 0


def test_new_rows_mean_what_the_training_rows_do(known, tmp_path):
    (tmp_path / "new.csv").write_text(
        "Size;extra;Day;price;ID\n1.0;x;01/03/2024;1,125;007\nXL;y;;1.250;=1+1\n"
    )
    ids, features = read(known, tmp_path / "new.csv")
    assert ids.to_dict("list") == {"ID": ["007", "=1+1"]}
    assert list(features) == list(known.dataset.features)
    assert features["price"].tolist() == [1.125, 1250]
    assert features["day"].tolist() == [pd.Timestamp("2024-03-01"), pd.NaT]
    assert features["size"].tolist() == ["1", "XL"]


def test_a_row_of_gaps_is_a_row_and_an_empty_line_is_none(known, tmp_path):
    (tmp_path / "new.csv").write_text("price;day;size\n1;;S\n\n;;\n \n2;;M\n\n")
    _, features = read(known, tmp_path / "new.csv")
    np.testing.assert_array_equal(features["price"], [1, np.nan, 2])
    (tmp_path / "gaps.csv").write_text("x,label\n1,a\n\n,\n2,b\n3,a\n")
    assert LabelledFile(tmp_path / "gaps.csv", TableOptions()).dataset.source_rows.tolist() == [
        0,
        2,
        3,
    ]


@pytest.mark.parametrize("name", ["new.parquet", "new.xlsx", "new.csv"])
def test_new_rows_may_come_in_another_format(known, tmp_path, name):
    frame = pd.DataFrame({"price": [1.125, None], "day": pd.Timestamp("2024-03-01"), "size": 1})
    write = {"new.parquet": frame.to_parquet, "new.xlsx": frame.to_excel, "new.csv": frame.to_csv}
    write[name](tmp_path / name, index=False)
    ids, features = read(known, tmp_path / name)
    assert ids.shape == (2, 0)
    np.testing.assert_array_equal(features["price"], [1.125, np.nan])
    assert features["size"].tolist() == ["1", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("price;day\n1;\n", "new.csv: It lacks the column 'size'"),
        ("price;day;size\n1;;S\nfree;;S\n", "'free' in line 3"),
        ("price;day;size\n1;02/13/2024;S\n", "'02/13/2024' in line 2.*not a valid date"),
    ],
)
def test_new_rows_that_do_not_fit_are_refused(known, tmp_path, content, message):
    (tmp_path / "new.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read(known, tmp_path / "new.csv")
