"""The encoding of skewed numbers and of free text."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from gat.datasets import load_tables
from gat.errors import InputError
from gat.tables import ranks
from gat.tables.encoder import as_dense

EDGES = pd.DataFrame({"source": [0], "target": [1]})
RANDOM = np.random.default_rng(0)
TEXTS = [" ".join(RANDOM.choice([f"Word{n}" for n in range(40)], 6)) + "." for _ in range(60)]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def loaded(cells, like=None, label=(), **options):
    nodes = pd.DataFrame({"id": range(len(cells)), "column": cells} | ({"y": label} if len(label) else {}))
    return load_tables(EDGES, nodes, like=like, label="y" if len(label) else (), split="none", **options)


@given(st.lists(st.floats(-1e140, 1e140) | st.just(0.0), min_size=30, max_size=60), st.floats(-1e300, 1e300))
def test_scores_keep_the_order_and_are_finite(values, later):
    if knots := ranks.knots_of(np.array(values)):
        scores = ranks.scores_of(np.sort([*values, later]), knots)
        assert np.isfinite(scores).all() and (np.diff(scores) > -1e-9).all()
        assert np.abs(ranks.scores_of(np.array(values), knots)).max() < 4


def test_a_skewed_column_comes_out_as_its_logarithm_would_whatever_its_outliers():
    normal = RANDOM.normal(size=2000)
    x = loaded(np.append(np.exp(4 + 3 * normal), 1e30)).features[:-1, 0]
    assert np.corrcoef(x, normal)[0, 1] > 0.99 and 0.9 < x.std() < 1.1


@pytest.mark.parametrize("values", [RANDOM.normal(size=500), RANDOM.random(500), 1.0 * (RANDOM.random(500) < 0.9)])
def test_a_well_behaved_column_is_only_standardised(values):
    np.testing.assert_allclose(loaded(values).features[:, 0], (values - values.mean()) / values.std(), atol=1e-5)


def test_zeros_stay_zeros_among_skewed_amounts():
    values = np.exp(3 * RANDOM.normal(size=900)) * RANDOM.choice([0, 1, -1], 900, p=[0.7, 0.2, 0.1])
    x = as_dense(loaded(values).features)[:, 0]
    assert (np.sign(x) == np.sign(values)).all() and np.abs(x[x != 0]).min() > 0.4


def test_text_is_weighted_by_tf_idf_and_later_text_by_the_same_words():
    first, reference = loaded(TEXTS), TfidfVectorizer(min_df=3, max_df=0.5, sublinear_tf=True).fit(TEXTS)
    later = ["WORD3 word3, word7 and new ones", "", *TEXTS[:3]]
    x = as_dense(loaded(later, like=json.loads(json.dumps(first.graph_data["encoding"]))).features)
    assert first.graph_data["feature_names"] == [f"column:{word}" for word in reference.get_feature_names_out()]
    np.testing.assert_allclose(x / np.linalg.norm(x[0]), reference.transform(later).toarray(), atol=1e-3)
    with pytest.raises(InputError, match="mostly new to the model"):
        loaded([f"mot numéro {n}" for n in range(20)], like=first)


def test_text_with_a_word_that_gives_the_label_away_is_left_out():
    label = np.arange(60) % 2
    data = loaded([f"{text} {'cancelled' * each}" for text, each in zip(TEXTS, label, strict=True)], label=label)
    assert data.features is None and "'column' gives the label 'y' away" in " ".join(data.graph_data["notes"])
    assert loaded(TEXTS, label=label).features.shape[1] > 30


@pytest.mark.slow
def test_a_sentence_encoder_reads_text_and_no_other_can_take_its_place(tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs the `sentences` extra")
    try:
        model = library.SentenceTransformer(ENCODER)
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    texts = ["A dog barks.", "The hound is howling.", "Interest rates rose.", ""]
    first = loaded(texts, text_encoder=ENCODER)
    expected = model.encode(texts[:3], normalize_embeddings=True) * 384**0.5
    np.testing.assert_allclose(first.features, np.vstack([expected, np.zeros(384)]), atol=1e-4)

    model.save(str(tmp_path / "same"))
    np.testing.assert_allclose(
        loaded(texts, like=first, text_encoder=tmp_path / "same").features, first.features, atol=1e-4
    )
    next(model.parameters()).data.neg_()
    model.save(str(tmp_path / "other"))
    (tmp_path / "empty").mkdir()
    for name, words in (("other", "is not the one that 'column' was trained with"), ("empty", "does not open")):
        with pytest.raises(InputError, match=words):
            loaded(texts, like=first, text_encoder=tmp_path / name)
