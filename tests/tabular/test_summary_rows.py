import numpy as np
import polars as pl
import pytest

from lsa.tables import delimited
from lsa.tabular import summary_rows
from lsa.tabular.reduction import reduce_table

GROUPS = np.random.default_rng(1).normal(50, 10, size=(3, 12, 4)).round(1)
GRAND_TOTAL = GROUPS.sum(axis=(0, 1))


def format_rows(rows, label=None):
    labels = [f"s{row[0]}-{row[1]}" if label is None else label for row in rows]
    return [
        ",".join([name, *(f"{x:.10g}" for x in row)])
        for name, row in zip(labels, rows, strict=True)
    ]


def format_groups(label, function=np.sum, above=False):
    lines = []
    for name, group in zip("NSE", GROUPS, strict=True):
        summary = format_rows([function(group, axis=0)], label.format(name))
        lines += summary + format_rows(group) if above else format_rows(group) + summary
    return lines


DATA = format_rows(GROUPS.reshape(-1, 4))
LAYOUTS = {
    "subtotals": format_groups("{} Total"),
    "subtotals and grand total": format_groups("{} Total")
    + format_rows([GRAND_TOTAL], "Grand Total"),
    "subtotals above": format_rows([GRAND_TOTAL], "Total") + format_groups("{} Total", above=True),
    "repeated label": format_groups("Subtotal"),
    "blank label": format_groups(""),
    "ordinary label": format_groups("Region {}") + format_rows([GRAND_TOTAL], "World"),
    "group means": format_groups("{} Average", lambda x, axis: x.mean(axis).round(2)),
    "total in the middle": DATA[:20] + format_rows([GRAND_TOTAL], "World") + DATA[20:],
    "one subtotal": DATA[:24] + format_rows([GROUPS[1].sum(axis=0)], "South") + DATA[24:],
    "rounded total": DATA + format_rows([GRAND_TOTAL.round()], "Total"),
}


@pytest.fixture
def reduce_lines(tmp_path):
    def reduce_lines(lines, header="name,a,b,c,d"):
        (path := tmp_path / "t.csv").write_text("\n".join([header, *lines]) + "\n")
        return reduce_table(path, n_components=2)

    return reduce_lines


@pytest.mark.parametrize("chunk_bytes", [150, 10**6])
@pytest.mark.parametrize("lines", LAYOUTS.values(), ids=LAYOUTS)
def test_summary_rows_are_excluded_wherever_they_stand(
    reduce_lines, monkeypatch, lines, chunk_bytes
):
    monkeypatch.setattr(delimited, "BATCH_BYTES", chunk_bytes)
    expected = reduce_lines(DATA).frame()
    result = reduce_lines(lines)
    assert result.frame()["name"].equals(expected["name"])
    assert result.frame()["PC1"].to_numpy() == pytest.approx(expected["PC1"].to_numpy())
    excluded = [row["line"] for row in result.summary()["excluded_rows"]]
    assert excluded == [index for index, line in enumerate(lines, 2) if line not in DATA]


def test_excel_subtotal_labels_do_not_become_category_levels(reduce_lines):
    lines = ["A,x,1.5,7", "A,y,2,3", "A,x,4,1", "A Total,,7.5,11", "B,y,9,2", "B Total,,9,2"]
    result = reduce_lines([*lines, "Grand Total,,16.5,13"], "region,kind,a,b")
    assert (result.columns[0].levels, result.data.row_count) == (("A", "B"), 4)


@pytest.mark.parametrize(
    ("footer", "kept"),
    [
        ("\nAverage,3.5,2.75\nSD,2.65,1.71", []),
        ("count,4,4\nmean,3.5,2.75\nstd,2.6,1.7\nmin,1,1\n25%,1.75,1.75\nmax,7,5", []),
        ("Min,1,1\nMax,7,5", []),
        ("Std. Dev.,2.65,1.71", []),
        (",14,11", []),
        ("Total:,14,0.3\nChecked by Ann", []),
        ("\nFigures from the survey of 2024", []),
        ("Mean,3.5,2.75\nSpread,6,4.5", ["Spread"]),
        ("\nTotal,5,9", ["Total"]),
        ("Mean,5,9", ["Mean"]),
        ("Median,6,1\nSource: the survey", ["Median"]),
        ("SD,5,9\nSE,3,3", ["SD", "SE"]),
        ("Max,5,9\nTotal,19,20", ["Max"]),
        (",14,3", [None]),
        ("\n10%,5,9\n20%,3,3", ["10%", "20%"]),
    ],
)
def test_footer_row_is_excluded_only_if_its_values_agree(reduce_lines, caplog, footer, kept):
    result = reduce_lines(["x,1,2", "y,2,5", "z,4,1", "w,7,3", footer], "name,a,b")
    assert result.frame()["name"].to_list() == [*"xyzw", *kept]
    assert ("Kept as data" in caplog.text) == (kept in (["Total"], ["Mean"], ["Median"]))


def test_totals_of_a_large_table_are_found_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(summary_rows, "_MAX_UNMERGED_ROWS", 50)
    groups = np.random.default_rng(0).uniform(size=(4, 300, 3))
    X = np.vstack([*(np.vstack([g, g.sum(axis=0)]) for g in groups), groups.sum(axis=(0, 1))])
    assert list(reduce_table(X).data.reader.excluded_rows) == [301, 602, 903, 1204, 1205]


GENERATORS = {
    "ratings": lambda random, shape: random.integers(1, 6, shape),
    "sparse counts": lambda random, shape: (
        random.poisson(0.4, shape) * random.geometric(0.3, shape)
    ),
    "heavy tails": lambda random, shape: random.lognormal(3, 2, shape).round(),
    "signed": lambda random, shape: random.normal(size=shape).round(2),
    "collinear": lambda random, shape: (
        random.lognormal(size=(shape[0], 1)) * random.uniform(size=shape[1])
    ),
    "grid": lambda random, shape: np.outer(np.arange(shape[0]) + 2, random.uniform(size=shape[1])),
}


@pytest.mark.parametrize("generate_values", GENERATORS.values(), ids=GENERATORS)
def test_ordinary_rows_are_never_excluded(generate_values):
    random = np.random.default_rng(0)
    for shape in (12, 3), (200, 2), (200, 8), (3000, 4):
        grades = pl.Series("grade", random.choice(["Average", "Good", "Total loss"], shape[0]))
        frame = pl.DataFrame(generate_values(random, shape)).with_columns(grades)
        assert reduce_table(frame).data.reader.excluded_rows == {}
