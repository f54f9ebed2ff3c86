from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from lsa.plots.tables import plot_table
from lsa.tabular.reduction import reduce_table
from lsa.tabular.selection import select_table

BIRDS = Path(__file__).parents[2] / "corpora/tables/birds.csv"


@pytest.fixture(scope="module")
def pca():
    return reduce_table(BIRDS, target="species")


def collect_texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("overview", {"k = 5 keeps 95.3%", "PC1 (56.0%)", "thrush"}),
        ("scatter3d", {"PC3 (10.6%)", "thrush"}),
        ("biplot", {"wing_mm", "habitat_marsh"}),
        ("compare", {"PC2 (13.0%)", "LD1 (77.2%)"}),
    ],
)
def test_each_kind_has_its_labels(pca, kind, expected):
    assert expected <= collect_texts(plot_table(pca, kind=kind))


def test_points_are_the_scores_colored_by_class(pca):
    (points,) = plot_table(pca, kind="scatter").axes[0].collections
    drawn = dict(zip(points.get_offsets()[:, 0], map(tuple, points.get_facecolors()), strict=True))
    pairs = {(species, drawn[x]) for x, species in pca.frame().select("PC1", "species").rows()}
    assert len(pairs) == len({color for _, color in pairs}) == 3


def test_the_heat_map_holds_the_correlations():
    figure = plot_table(select_table(BIRDS, "correlation", drop=["habitat", "species"]))
    expected = pl.read_csv(BIRDS)[:, 3:11].corr().to_numpy()
    assert np.asarray(figure.axes[0].images[0].get_array()) == pytest.approx(expected)
    assert "× wingspan_mm" in collect_texts(figure)


@pytest.mark.parametrize(
    ("suffix", "start"), [(".png", b"\x89PNG"), (".SVG", b"<?xml"), (".pdf", b"%PDF")]
)
def test_names_are_drawn_as_text_in_every_format(tmp_path, suffix, start):
    X = np.random.default_rng(0).normal(size=(30, 2))
    frame = pl.DataFrame(X, [r"$\nosuch$ cost", "<b>"]).with_columns(y=X[:, 0] + X[:, 1] ** 2)
    frame.write_csv(tmp_path / "t.csv")
    result = select_table(tmp_path / "t.csv", "backward", target="y")
    figure = plot_table(result, path := tmp_path / f"plot{suffix}")
    assert path.read_bytes().startswith(start)
    assert r"\$\nosuch\$ cost" in collect_texts(figure)


def test_many_points_are_one_image_in_a_vector_file_and_outliers_are_counted(tmp_path):
    X = np.random.default_rng(0).uniform(size=(20_000, 2)) * [2, 1]
    X[0] = 50, 0
    np.save(tmp_path / "t.npy", X)
    result = reduce_table(tmp_path / "t.npy", n_components=2, scale=False)
    assert "1 far point not shown" in collect_texts(
        plot_table(result, tmp_path / "p.svg", "scatter")
    )
    assert (tmp_path / "p.svg").read_text().count("<use") < 1000


def test_circle_draws_the_correlations_of_the_chosen_components(pca):
    figure = plot_table(pca, kind="circle", components=(1, 3))
    (label,) = (text for text in figure.axes[0].texts if text.get_text() == "wing_mm")
    frame, wings = pca.frame(), pl.read_csv(BIRDS)["wing_mm"]
    assert label.xy == pytest.approx([np.corrcoef(wings, frame[n])[0, 1] for n in ("PC1", "PC3")])


def test_small_table_is_labeled_and_an_ordered_target_has_ordered_colors():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(9, 3))).with_columns(
        name=pl.Series([f"site {n}" for n in range(9)]),
        risk=pl.Series(["low", "high", "medium"] * 3),
    )
    figure = plot_table(reduce_table(frame, target="risk"), kind="scatter")
    legend = figure.axes[0].get_legend()
    assert set(frame["name"]) <= collect_texts(figure)
    assert [text.get_text() for text in legend.texts] == ["low", "medium", "high"]
    green = [to_rgb(handle.get_color())[1] for handle in legend.legend_handles]
    assert green == sorted(green)


def test_dominant_row_is_labeled_and_not_clipped():
    X = np.random.default_rng(0).uniform(size=(1000, 2))
    X[6] = 500
    texts = collect_texts(plot_table(reduce_table(X, n_components=2), kind="scatter"))
    assert "row 7" in texts and "1 far point not shown" not in texts
