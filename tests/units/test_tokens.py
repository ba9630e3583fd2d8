"""Attributes as tokens."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from trustjax.data.tokens import Encoder


def cosines(kind, cells):
    rows = Encoder.fit(kind, cells if isinstance(cells, pa.Array) else pa.array(cells))[1].toarray()
    return rows @ rows.T


def test_a_set_has_its_worked_tf_idf():
    common, rare = 1 + np.log(4 / 3), 1 + np.log(4 / 2)
    assert cosines("set", [["a", "b"], ["a"], []])[0] == pytest.approx([1, common / np.hypot(common, rare), 0])


@pytest.mark.parametrize("change", [lambda x: x * 1e9, np.exp, lambda x: x - 1e4])
def test_a_number_counts_by_its_rank_and_a_blank_is_not_zero(change):
    numbers, blank = np.linspace(-3, 3, 257), np.arange(257) == 5
    found = cosines("number", pa.array(change(numbers), mask=blank))
    np.testing.assert_allclose(found, cosines("number", pa.array(numbers, mask=blank)), atol=0.01)
    assert found[128, 130] > found[128, 160] > found[128, 256] == 0
    assert not found[5].any()


@pytest.mark.parametrize(
    "texts",
    [
        ("The Red Planet", "red planet, again", "blue sea"),
        ("红色的星球", "星球大战", "蓝色海洋"),
        ("लाल ग्रह", "ग्रह युद्ध", "नीला सागर"),
        ("Красная планета", "ПЛАНЕТА обезьян", "синее море"),
    ],
)
def test_texts_in_any_script_are_alike_by_their_words(texts):
    found = cosines("text", texts)
    assert found[0, 1] > 0.1 and found[0, 2] == 0


def test_vectors_that_point_alike_are_alike():
    rng = np.random.default_rng(0)
    vectors = 5 + rng.normal(size=(6, 16))[np.arange(600) % 6] + rng.normal(0, 0.3, (600, 16))
    found = cosines("vector", pa.FixedSizeListArray.from_arrays(np.float32(vectors).ravel(), 16))
    same = np.arange(600) % 6 == np.arange(600)[:, None] % 6
    assert found[same].mean() > 0.8 > 0.2 > found[~same].mean()


def test_a_value_that_training_never_saw_has_no_token():
    encoder, rows = Encoder.fit("category", pa.array(["a", "b"]))
    np.testing.assert_array_equal(encoder(pa.array(["c", "b", None])).toarray(), np.outer([0, 1, 0], rows.toarray()[1]))


def test_a_huge_cell_costs_little():
    cells = pa.array([" ".join(f"word{number}" for number in range(300_000)), "word1"])
    Encoder.fit("text", cells[1:])
    tracemalloc.start()
    encoder, rows = Encoder.fit("text", cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.nnz == encoder.most + 1 and peak < 1e6
