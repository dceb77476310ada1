import base64
import re
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from pyspark.ml.linalg import Vectors
from scipy.spatial.distance import pdist

from sparkimb import ResampleReport, SparkimbError, plot_class_counts, plot_resampling
from sparkimb.report.resampling_page import build_resampling_page
from sparkimb.report.row_diff import RowDiffSampler

SPECIAL_LABELS = ["<b>", "$x$", "_rare", "詐欺", "$\\bad{$"]


@pytest.mark.portable
def test_duplicate_rows_are_classified_by_their_counts(spark):
    schema = "`a.b` date, `$k$` string, label string"
    a, b, c = [(date(1970, 1, day), "<b>", "_r") for day in (2, 3, 4)]
    before = spark.createDataFrame([a, a, a, b, (None, "x", "_r")], schema)
    after = spark.createDataFrame([a, b, b, b, c], schema)

    ax = plot_resampling(before, after, feature_cols=["a.b", "$k$"], ax=Figure().subplots())

    days = {line.get_gid(): sorted(line.get_xdata()) for line in ax.lines}
    assert days == {"kept": [1, 2], "new": [2, 3], "removed": [1]}
    legend_texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend_texts == ["_r: 2 kept", "_r: 3 new", "_r: 2 removed"]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["<b>"]


def test_the_sample_is_bounded_and_repeatable_and_keeps_small_groups(spark):
    before = spark.range(20_000).selectExpr("id AS x", "int(id < 5) AS label")
    sampler = RowDiffSampler(feature_cols=["x"], max_points=100)

    first, second = (sampler.run(df, df.where("x != 77")) for df in (before, before.repartition(3)))

    common, removed, rare = first.groups
    assert (common.row_count, removed.row_count, rare.row_count) == (19_994, 1, 5)
    assert 90 <= len(common.xy) <= 94
    assert removed.xy[:, 0].tolist() == [77]
    assert sorted(rare.xy[:, 0]) == [0, 1, 2, 3, 4]
    assert np.array_equal(first.projection.xy, second.projection.xy)


def test_projection_preserves_distances_of_coplanar_points(spark):
    points = np.random.default_rng(0).normal(5, 2, (12, 2))
    rows = [(Vectors.sparse(5000, [7, 4000], p), [1.0, 2.0], "same", 0) for p in points.tolist()]
    df = spark.createDataFrame(rows, ["v", "array", "kind", "label"])

    row_diff = RowDiffSampler(feature_cols=["v", "array", "kind"]).run(df, df)

    assert np.sort(pdist(row_diff.projection.xy)) == pytest.approx(np.sort(pdist(points)))


def test_an_empty_table_cannot_be_drawn(spark):
    df = spark.createDataFrame([], "features double, label int")

    with pytest.raises(SparkimbError, match="no complete rows to plot"):
        plot_resampling(df, df)


def test_labels_are_escaped_in_pages_and_notebooks():
    counts = dict.fromkeys([*SPECIAL_LABELS, "a\x00"], 3)
    report = ResampleReport("SMOTE", "<i>", counts, counts, notes=["<script>"])

    html = build_resampling_page(report, "<u>", None).render_html()

    for page in (html, report._repr_html_()):
        assert not re.search("<(b|i|u|script)>", page)
        assert "<td>&lt;b&gt;</td>" in page
    (encoded_svg,) = re.findall('base64,([^"]+)', html)
    texts = {node.text for node in ElementTree.fromstring(base64.b64decode(encoded_svg)).iter()}
    assert texts >= {*SPECIAL_LABELS, "<i>", "a\\x00"}


def test_class_count_plot_shows_only_the_smallest_and_largest_classes():
    before = {label: label + 1 for label in range(100)}
    report = ResampleReport("SMOTE", "label", before, dict.fromkeys(before, 100))

    ax = plot_class_counts(report, ax=Figure().subplots())

    assert [bar.get_width() for bar in ax.patches] == [*range(1, 9), *range(93, 101), *[100] * 16]
