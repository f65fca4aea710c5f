"""The command, its files, and the page in a browser."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from report.result_rows import contest, row, write
from rich.console import Console
from selenium import webdriver
from selenium.webdriver.common.by import By

from tabpfn_ext.cli import main
from tabpfn_ext.report import formats
from tabpfn_ext.report.figures import CHARTS
from tabpfn_ext.report.leaderboard import build_leaderboard
from tabpfn_ext.report.style import framework_color
from tabpfn_ext.report.tables import Cell, Table, standings_table

MARKUP = r"_<img src=x>[/b]$\oops{$|&%"
FORMULA = "=1+1"


def leaderboard(*arguments):
    return CliRunner().invoke(main, ["leaderboard", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = contest({"RandomForest": 0.01, "TabPFN": 0.08, MARKUP: 0.04, FORMULA: 0})
    rows[2] = row(MARKUP, "task0", auc=None, info="<b>Error</b>")
    rows.append(row("TabPFN", "<i>extra</i>"))
    result = leaderboard(write(folder / "results.csv", rows), "-o", folder / "out")
    assert result.exit_code == 0, result.output
    return folder / "out", result.output


def test_every_figure_and_table_is_written(report):
    folder, _ = report
    for chart in CHARTS:
        assert (folder / f"{chart.name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{chart.name}.pdf").read_bytes().startswith(b"%PDF")
    elo = pd.read_csv(folder / "leaderboard.csv", index_col="framework")["elo"]
    assert elo["TabPFN"] > elo["RandomForest"] == 1000
    assert "imputed with an AUC of 0.5" in (folder / "leaderboard.tex").read_text("utf-8")
    assert "(2/3 folds)" in (folder / "datasets.md").read_text("utf-8")


def test_names_stay_text_in_every_format(report):
    folder, printed = report
    assert MARKUP in printed
    latex = r"\_\textless{}img src=x\textgreater{}{[}/b{]}\$\textbackslash{}oops\{\$\textbar{}\&\%"
    markdown = r"\_\<img src=x\>[/b]\$\\oops{\$\|\&%"
    for name in ("leaderboard", "speedup-1", "datasets", "settings"):
        assert latex in (folder / f"{name}.tex").read_text("utf-8")
        assert markdown in (folder / f"{name}.md").read_text("utf-8")
    for file in folder.glob("*.csv"):
        cells = set(pd.read_csv(file, header=None).to_numpy().flat)
        assert f"'{FORMULA}" in cells
        assert FORMULA not in cells


def test_markdown_makes_no_links():
    table = Table("t", "", "", ["Name"], [[Cell("![a](b) https://c.example")]])
    assert r"| ![a]\(b) https\://c.example |" in formats.markdown(table)


def test_a_narrow_terminal_keeps_names_and_numbers_whole(report):
    table = standings_table(build_leaderboard([report[0].parent]))
    console = Console(width=60)
    with console.capture() as capture:
        console.print(*formats.terminal(table, 60))
    for cells in table.rows:
        assert all(f"{cell.text} {cell.detail}".strip() in capture.get() for cell in cells)


def test_a_single_result_replaces_a_larger_report(report, tmp_path):
    folder = shutil.copytree(report[0], tmp_path / "out")
    result = leaderboard(write(tmp_path / "r.csv", [row("A")]), "-o", folder)
    assert "Only one framework is ranked" in result.output
    assert [file.name for file in folder.glob("*.png")] == ["scores.png"]
    assert not list(folder.glob("speedup*"))


def test_a_folder_without_results_is_a_short_error(tmp_path):
    result = leaderboard(tmp_path, "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "results.csv" in result.output
    assert not (tmp_path / "out").exists()


def test_the_report_needs_neither_torch_nor_the_harness():
    code = "import sys, tabpfn_ext.report.output; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "tabpfn_ext.harness"} & set(modules)


def test_a_framework_keeps_its_color_under_any_label():
    assert framework_color("le-tabpfn [mini, k=2]") == framework_color("LE-TabPFN")
    assert framework_color("LE-TabPFN") != framework_color("LE-TabPFN-shared")
    assert framework_color("Plugin [v2]") == framework_color("Plugin")


@pytest.fixture(scope="module")
def page(report):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    offline = ("background-networking", "component-update", "sync", "quic", "gpu")
    for flag in ("--headless", "--no-first-run", *(f"--disable-{name}" for name in offline)):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get((report[0] / "index.html").as_uri())
        yield browser


def texts(page, selector: str) -> list[str]:
    return [
        found.get_property("textContent") for found in page.find_elements(By.CSS_SELECTOR, selector)
    ]


def test_the_page_is_self_contained_and_shows_names_as_text(page):
    assert f"{MARKUP}†" in texts(page, "#leaderboard tbody th")
    assert "<i>extra</i>" in texts(page, "#datasets tbody th")
    assert "<b>Error</b>" in texts(page, "#notes")[0]
    images = page.execute_script("return [...document.images].map(i => [i.src, i.naturalWidth])")
    assert len(images) == len(CHARTS)
    assert all(source.startswith("data:") and width > 0 for source, width in images)
    assert page.get_log("browser") == []


@pytest.mark.parametrize(("table", "column"), [("leaderboard", 2), ("datasets", 5)])
def test_columns_sort_as_numbers_with_gaps_last(page, table, column):
    for descending in (False, True):
        page.find_element(By.CSS_SELECTOR, f"#{table} thead th:nth-child({column}) button").click()
        cells = [text.split()[0] for text in texts(page, f"#{table} td:nth-child({column})")]
        numbers = [cell for cell in cells if cell != "\N{EN DASH}"]
        assert len(set(numbers)) > 2
        assert cells[: len(numbers)] == sorted(numbers, key=float, reverse=descending)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_the_screen(page, width):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
