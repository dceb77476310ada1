import pytest

from sparkimb import SparkimbError
from sparkimb.io.values.labels import build_label_mapping


@pytest.mark.parametrize("other", ["Café", "café ", "cafe\u0301"])
def test_near_duplicate_labels_require_label_spelling(other):
    labels = {"y": {"café": 2, other: 1, "tea": 5}}

    with pytest.raises(SparkimbError, match="--label-spelling merge"):
        build_label_mapping(labels, "check", as_numbers=False)
    assert build_label_mapping(labels, "merge", as_numbers=False)[other] == "café"
    assert build_label_mapping(labels, "keep", as_numbers=False)[other] == other


def test_numeric_labels_are_normalized_or_rejected():
    def build_mapping(**columns):
        counts = {name: dict.fromkeys(labels, 1) for name, labels in columns.items()}
        return build_label_mapping(counts, "check", as_numbers=True)

    assert build_mapping(y=["1", " 1"], predicted=["1.0"]) == {"1": "1", " 1": "1", "1.0": "1"}
    with pytest.raises(SparkimbError, match="'01' and '1'"):
        build_mapping(y=["1", "01"])
    with pytest.raises(SparkimbError, match=r"'N/A'.*--null-value"):
        build_mapping(y=["0", "1", "N/A"])
    with pytest.raises(SparkimbError, match=r"'0,13': this is not a class label"):
        build_mapping(y=["0", "1"], predicted=["1", "0,13"])
