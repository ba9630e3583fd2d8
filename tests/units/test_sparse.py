"""The kernels against dense algebra."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

from trustjax.sparse import FixedMatrix, SparseMatrix, matmul, pair_dots


@pytest.mark.parametrize(("shape", "density"), [((7, 5), 0.0), ((7, 5), 0.4), ((64, 64), 1.0), ((300, 200), 0.3)])
@pytest.mark.parametrize("kernels", ["this device's", "an accelerator's"])
def test_values_and_gradients_equal_dense_ones(shape, density, kernels, monkeypatch):
    if kernels == "an accelerator's":
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    rng = np.random.default_rng(0)
    dense = np.float32(rng.normal(size=shape) * (rng.random(shape) < density))
    matrix = SparseMatrix.from_scipy(sp.csr_array(dense))
    left, right = (rng.standard_normal((size, 3), np.float32) for size in shape)

    def with_kernels(scale, left, right):
        product = matmul(matrix.with_values(scale * matrix.values), right)
        return jnp.sum(jnp.sin(product) * left) + jnp.sum(jnp.sin(pair_dots(matrix, left, right)))

    def with_dense(scale, left, right):
        dots = jnp.matmul(left, right.T, precision="highest")
        product = jnp.matmul(scale * dense, right, precision="highest")
        return jnp.sum(jnp.sin(product) * left) + jnp.sum((dense != 0) * jnp.sin(dots))

    ours, theirs = (
        jax.jit(jax.value_and_grad(each, (0, 1, 2)))(0.5, left, right) for each in (with_kernels, with_dense)
    )
    for got, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(matmul(matrix.T, left), dense.T @ left, atol=1e-4)


@pytest.mark.parametrize("density", [0, 0.2, 1])
@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_fixed_matrix_multiplies_as_a_dense_one_whatever_its_padding_holds(density, on_cpu):
    rng = np.random.default_rng(0)
    dense = np.float32(rng.normal(size=(9, 6)) * (rng.random((9, 6)) < density))
    dense[[0, 4, 5, 8]] = 0
    matrix = dataclasses.replace(FixedMatrix.from_scipy(sp.csr_array(dense), room=100), on_cpu=on_cpu)
    left, right = (rng.standard_normal((size, 3), np.float32) for size in dense.shape)
    np.testing.assert_allclose(matrix.matmat(right), dense @ right, atol=1e-5)
    np.testing.assert_allclose(matrix.rmatmat(left), dense.T @ left, atol=1e-5)
    np.testing.assert_allclose(matrix.map(jnp.ones_like).T.matmat(left), (dense != 0).T @ left, atol=1e-5)
    np.testing.assert_array_equal(matrix.row_counts, (dense != 0).sum(axis=1))


def test_a_stored_zero_is_an_entry():
    matrix = SparseMatrix.from_scipy(sp.csr_array(([0.0, 2.0], ([0, 1], [1, 0])), shape=(2, 2)))
    assert matrix.mask.sum() == sum(block.mask.sum() for block in matrix.blocks(2)) == 2


def test_parts_of_one_room_have_one_shape(small):
    part = small.select(np.arange(len(small)) % 3 == 0)
    shapes = [jax.tree.map(np.shape, SparseMatrix.from_scipy(each.matrix(), room=len(small))) for each in (part, small)]
    assert shapes[0] == shapes[1]
