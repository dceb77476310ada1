import numpy as np
import pytest
from matplotlib.figure import Figure

import sparkimb

ROWS = [("$x$", 0.9), ("no", 0.8), ("$x$", 0.7), ("no", 0.2), ("no", 0.1)]


@pytest.fixture(scope="module")
def scores(spark):
    df = spark.createDataFrame(ROWS, "label string, p double")
    return sparkimb.evaluate(df, score_col="p", positive_label="$x$")


def test_pr_plot_has_area_equal_to_average_precision_and_one_baseline(scores):
    ax = sparkimb.plot_pr(scores, name="_first", ax=Figure().subplots())
    sparkimb.plot_pr(scores, name="second", ax=ax)

    no_skill, curve, _ = ax.lines
    recall, precision = curve.get_data()
    assert list(no_skill.get_ydata()) == pytest.approx([0.4, 0.4])
    assert np.diff(recall) @ precision[1:] == pytest.approx((1 + 2 / 3) / 2)
    assert ax.get_legend().get_texts()[1].get_text() == "_first: average precision 0.833"


@pytest.mark.portable
def test_roc_plot_has_area_equal_to_the_fraction_of_concordant_pairs(scores):
    fpr, tpr = sparkimb.plot_roc(scores, ax=Figure().subplots()).lines[1].get_data()

    assert np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2 == pytest.approx(5 / 6)


def test_confusion_plot_has_true_classes_in_rows_and_predictions_in_columns(scores):
    ax = sparkimb.plot_confusion(scores, ax=Figure().subplots())

    names = [text.get_text() for text in ax.get_yticklabels()]
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells[names.index("$x$"), names.index("no")] == "1\n33.3%"
