import jax
import numpy as np
import pytest
import scipy.sparse as sp

from trustjax.graph.filtering import spectral_filter
from trustjax.linalg import normalised, truncated_svd
from trustjax.sparse import FixedMatrix


def random_matrix(height, width, density, seed):
    return (np.random.default_rng(seed).random((height, width)) < density).astype(float)


def fixed(matrix, room=0):
    return FixedMatrix.from_scipy(sp.csr_array(matrix), room=room)


def dense_normalised(matrix, damping):
    return matrix / np.sqrt(np.outer(matrix.sum(1) + damping, matrix.sum(0) + damping))


def test_normalising_divides_by_damped_degrees_and_allows_empty_rows():
    matrix = sp.csr_array([[1, 3, 0], [0, 0, 0], [0, 1, 0]])
    np.testing.assert_allclose(normalised(matrix).toarray(), [[1 / 2, 3 / 4, 0], [0, 0, 0], [0, 1 / 2, 0]], rtol=1e-6)
    np.testing.assert_allclose(normalised(matrix, 5).toarray(), dense_normalised(matrix.toarray(), 5), rtol=1e-6)


SMALL = {
    "full": np.random.default_rng(0).random((6, 9)),
    "rank one": np.ones((6, 9)),
    "repeated and empty rows": random_matrix(3, 9, 0.5, 1)[[0, 0, 1, 2, 2, 2]] * np.arange(6)[:, None],
    "equal values": np.eye(6, 9),
    "values thirty times apart": np.eye(6, 9) * np.geomspace(1, 1 / 30, 6)[:, None],
    "empty": np.zeros((6, 9)),
    "tall": random_matrix(9, 4, 0.6, 2),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_small_matrix_is_decomposed_exactly(name):
    matrix = SMALL[name]
    expected = np.linalg.svd(matrix, compute_uv=False)
    for seed in range(20):
        left, values, right = truncated_svd(fixed(matrix, 54), 128, seed=seed)
        np.testing.assert_allclose(values, expected, atol=1e-3)
        np.testing.assert_allclose(left * values @ right.T, matrix, atol=1e-3)
        for vectors in (left, right):
            np.testing.assert_allclose(vectors.T @ vectors, np.diag(expected > 1e-6), atol=1e-2)


def test_a_matrix_converges_to_its_leading_vectors_and_any_round_projects_exactly():
    product = random_matrix(60, 50, 0.1, 0) @ random_matrix(50, 80, 0.1, 1)
    u, s, vt = np.linalg.svd(product)
    left, values, right = truncated_svd(fixed(product), 8, rounds=200)
    np.testing.assert_allclose(left * values @ right.T, u[:, :8] * s[:8] @ vt[:8], atol=1e-3)
    left, values, right = rough = truncated_svd(fixed(product), 8, rounds=1)
    assert values[-1] < 0.99 * s[7]
    np.testing.assert_allclose(product @ right, left * values, atol=1e-3)
    np.testing.assert_allclose(right.T @ right, np.eye(8), atol=1e-3)
    np.testing.assert_array_equal(truncated_svd(fixed(product), 8, rounds=1).right, rough.right)


def test_matrices_with_one_room_share_compiled_code(caplog):
    truncated_svd(fixed(SMALL["full"], 54), 6)
    with jax.log_compiles():
        truncated_svd(fixed(SMALL["equal values"], 54), 6, rounds=5)
        assert "_subspace_iteration" not in caplog.text
        truncated_svd(fixed(SMALL["equal values"], 64), 6)
        assert "_subspace_iteration" in caplog.text


@pytest.mark.parametrize("density", [0, 0.1])
def test_the_filter_is_its_formula_and_projects_each_user_onto_their_own_vector(density):
    counts = random_matrix(30, 40, 0.15, 0) * np.arange(1, 41) / 20
    links = random_matrix(30, 30, density, 1) * (1 - np.eye(30)) * 0.8
    links = np.maximum(links, links.T)
    matrix = dense_normalised(counts, 10)
    if density:
        graph = dense_normalised(links + np.eye(30), 10)
        matrix = (np.eye(30) + 0.5 * graph) @ np.hstack([matrix, 0.3 * graph])
    u, s, vt = np.linalg.svd(matrix)
    counts, links = sp.csr_array(counts), sp.csr_array(links)
    values, item, scale, trustee = spectral_filter(counts, links, 5, rounds=400)
    user = counts * scale @ item / np.sqrt(counts.sum(axis=1) + 10)[:, None]
    if density:
        user += (links @ trustee + trustee) / np.sqrt(links.sum(axis=1) + 11)[:, None]
    np.testing.assert_allclose(user @ item.T, u[:, :5] * s[:5] @ vt[:5, :40], atol=1e-4)
    np.testing.assert_allclose(user.T @ user, np.diag(values**2), atol=1e-5)
