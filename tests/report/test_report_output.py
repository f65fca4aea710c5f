"""The command, its files, and the page in a browser."""

import os
import re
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
from selenium.webdriver.common.keys import Keys

from tabpfn_ext.cli import main
from tabpfn_ext.harness.builtin import register_frameworks
from tabpfn_ext.report import formats
from tabpfn_ext.report.contents import report_tables, standings_table
from tabpfn_ext.report.latex import LAYOUTS, latex
from tabpfn_ext.report.leaderboard import build_leaderboard
from tabpfn_ext.report.report_table import ReportTable, names
from tabpfn_ext.report.style import framework_color

pytestmark = pytest.mark.slow

CHARTS = ("elo", "critical-difference", "win-rates", "scores", "speedup", "pareto")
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
        assert (folder / f"{chart}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{chart}.pdf").read_bytes().startswith(b"%PDF")
        width = re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / f"{chart}.pdf").read_bytes())[1]
        assert 220 < float(width) < 229  # points, in a column of LaTeX's two-column article
    elo = pd.read_csv(folder / "leaderboard.csv", index_col="framework")["elo"]
    assert elo["TabPFN"] > elo["RandomForest"] == 1000
    assert "imputed with an AUC of 0.5" in (folder / "leaderboard.tex").read_text("utf-8")
    assert "(2/3 folds)" in (folder / "datasets.md").read_text("utf-8")


def test_names_stay_text_in_every_format(report):
    folder, printed = report
    assert MARKUP in printed
    escaped = (
        r"\_\textless{}img src=x\textgreater{}{[}/b{]}\$\textbackslash{}oops\{\$\textbar{}\&\%"
    )
    markdown = r"\_\<img src=x\>[/b]\$\\oops{\$\|\&%"
    for name in ("leaderboard", "speedup-1", "datasets", "settings"):
        assert escaped in (folder / f"{name}.tex").read_text("utf-8").replace(r" \\ ", " ")
        assert markdown in (folder / f"{name}.md").read_text("utf-8")
    for file in folder.glob("*.csv"):
        cells = set(pd.read_csv(file, header=None).to_numpy().flat)
        assert f"'{FORMULA}" in cells
        assert FORMULA not in cells


def test_markdown_makes_no_links():
    table = ReportTable("t", "", "", [names("name", "Name", ["![a](b) https://c.example"])])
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
    assert not list(folder.glob("*.png"))
    assert not list(folder.glob("speedup*"))


def test_tables_can_be_cut_and_renamed(tmp_path):
    file = write(tmp_path / "r.csv", [row("A", backbone="mini"), row("B", auc=0.8)])
    renames = ("--rename", "a", "Ours", "--rename", "auc", "ROC", "--rename", "B", "Theirs")
    result = leaderboard(file, "-o", tmp_path, "--columns", "auc,win rate", *renames)
    assert result.exit_code == 0, result.output
    text = (tmp_path / "leaderboard.tex").read_text("utf-8")
    assert r"Framework & ROC & Win rate \\" in text
    assert r"Ours {[}mini{]} & \textbf{0.9000} & \textbf{100.0\%} \\" in text
    assert r"Theirs & 0.8000 & 0.0\% \\" in text
    assert r"\begin{table}" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--columns", "elo,speed"], "fits no table. There are leaderboard: position, framework"),
        (["--rename", "C", "D"], "'C' is no framework, dataset or column"),
        (["--rename", "A", "B"], "two frameworks the name 'B'"),
        (["--rename", "A", "C", "--rename", "A", "D"], "one name two new ones"),
    ],
)
def test_a_mistaken_cut_or_name_is_refused(tmp_path, options, message):
    result = leaderboard(write(tmp_path / "r.csv", [row("A"), row("B")]), "-o", tmp_path, *options)
    assert result.exit_code == 1
    assert message in result.output


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_tables_fit_an_article_unscaled(tmp_path, layout):
    skills = {f"Framework-{n} [{MARKUP}]" if n else "TabPFN": n / 200 for n in range(9)}
    rows = [cells | {"benchmark": ""} for cells in contest(skills, datasets=40, folds=2)]
    tables = report_tables(build_leaderboard([write(tmp_path / "r.csv", rows)]))
    body = "\\clearpage\n".join(latex(table, layout=layout) for table in tables)
    assert not re.search(r"adjustbox|resizebox|scriptsize|footnotesize|\\small\b|\\tiny", body)
    preamble = rf"\documentclass[{layout.replace('-', '')}]{{article}}\usepackage{{booktabs}}"
    (tmp_path / "a.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert not re.search(r"Overfull \\hbox.*\n.*\[\]\s*\n|Float too large", log), log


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
    built_in = [framework.name for framework in register_frameworks()]
    assert len(set(map(framework_color, built_in))) == len(built_in)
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


@pytest.mark.parametrize(("table", "column"), [("leaderboard", 3), ("datasets", 4)])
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
    page.execute_script("dispatchEvent(new Event('resize'))")
    edges = "return [...document.querySelectorAll('td')].map(c => c.getBoundingClientRect().right)"
    assert max(page.execute_script(edges)) <= width


def test_the_page_has_positions_times_and_links(page, report):
    assert sorted(texts(page, "#leaderboard td.position")) == ["1", "2", "3", "4"]
    assert texts(page, "#times-1 thead th")[2:4] == ["Fit (s)", "Predict (s)"]
    links = {a.get_dom_attribute("href") for a in page.find_elements(By.CSS_SELECTOR, ".files a")}
    assert {"leaderboard.csv", "leaderboard.tex", "elo.pdf"} <= links
    assert all((report[0] / link).is_file() for link in links)


def test_the_filter_keeps_a_frameworks_rows_and_columns(page):
    field = page.find_element(By.ID, "filter")
    field.send_keys("tabpfn, task3")
    assert texts(page, "#leaderboard tbody tr:not([hidden]) th") == ["TabPFN"]
    assert texts(page, "#datasets thead th:not([hidden])") == ["Dataset", "TabPFN"]
    assert texts(page, "#datasets tbody tr:not([hidden]) th") == ["task3"]
    field.send_keys(Keys.BACKSPACE * 13)
    assert not page.find_elements(By.CSS_SELECTOR, "[hidden]")
