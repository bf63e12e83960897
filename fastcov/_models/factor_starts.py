"""Where the chains of the default prior start: a forest of the strongest links, and principal components."""

import numpy as np

from .._kernels.base.simd import LANES
from .._linalg import standardise

_THINNEST = 1e-11  # of a variance; what is thinner is rounding
_NEAR_COPY = 0.95  # a squared correlation


def without_rounding_noise(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rounded to a billionth of the smallest eigenvalue, far below any Monte Carlo error; and its rank.

    Without this, the last bits that a change of units leaves in the correlations could give other draws for
    the same seed.
    """
    values = np.linalg.eigvalsh(correlation)
    smallest = values[..., :1, None]
    grid = np.where(smallest > 1e-13, np.exp2(np.round(np.log2(smallest.clip(1e-13))) - 30), 2.0**-40)
    return np.round(correlation / grid) * grid, (values > 1e-13 * values[..., -1:]).sum(-1)


def first_positions(
    correlation: np.ndarray,
    n: np.ndarray,
    dfs: np.ndarray,
    centres: np.ndarray,
    most_parents: int,
    chains: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(*batch, chain, position), as the kernel's `Position` lays them out."""
    (*batch, d, _), rank, n = correlation.shape, centres.shape[-1] - 1, n[..., None]
    order, parents, weights = _forest(correlation, n * (most_parents > 0))
    # A forest can hide factors, as factors can hide a chain. So the better of two starts is taken.
    choices = np.array([weights, weights * (np.square(weights) > _NEAR_COPY)])
    links = np.eye(d) - choices[..., None] * (parents[..., None] == np.arange(d))
    sds, residual = standardise(links @ correlation @ links.mT + _THINNEST * np.eye(d))
    loadings, unique = _clear_components(residual, n, rank)
    costs = n[..., 0] * (2 * np.log(sds).sum(-1) + _misfit(residual, loadings, unique))
    costs += (np.log(d * d * n) * (choices != 0)).sum(-1) + d * np.log1p(
        n * np.square(loadings).mean(-1)
    ).sum(-1)
    is_first = (costs[0] < costs[1])[..., None]
    weights, variances = np.where(is_first, *choices), np.where(is_first, *(unique * sds**2))
    loadings = np.where(is_first[..., None], *loadings)

    first, floors = loadings[..., :1, :].sum(-2), np.exp(centres) / np.sqrt(n).clip(1, 5)
    sizes = np.concatenate([np.sqrt(np.square(loadings).mean(-1)), np.abs(first).mean(-1, keepdims=True)], -1)
    sizes[..., : min(1, rank)] = np.abs(first).std(-1, keepdims=True)
    scalars = np.multiply.outer(dfs, [0, 1, 0])
    shared = scalars, variances, np.where(first < 0, -1.0, 1.0), np.log(np.maximum(sizes, floors))
    noise = floors[..., None, :rank, None] * rng.standard_normal((*batch, chains, rank, d))

    tables = (
        (each[..., None] * (np.arange(most_parents) == 0)).reshape(*batch, -1) for each in (parents, weights)
    )
    graph = np.concatenate([order, weights != 0, *tables], -1)
    graphs = np.tile(graph, LANES).reshape(*batch, -1, LANES).mT  # each lane's is in one piece, not in lanes
    parts = (
        np.repeat(np.concatenate(shared, -1)[..., None, :], chains, -2),
        (loadings[..., None, :, :] + noise).reshape(*batch, chains, rank * d),
        np.tile(graphs, (chains // LANES, 1)),
    )
    return np.concatenate(parts, -1)


def _forest(correlation: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, ...]:
    """Chow and Liu's tree, without the links that chance explains: an order, and each parent and weight.

    Links that are added one by one meet head to head, and chains are slow to undo that.
    """
    *batch, d, _ = correlation.shape
    flat = correlation.reshape(-1, d, d)
    items, order = np.arange(len(flat)), np.zeros((len(flat), d), int)
    parents, best, is_in = np.zeros_like(order), np.full(order.shape, -1.0), np.zeros(order.shape, bool)
    for place in range(d):
        order[:, place] = new = np.where(is_in, -2, best).argmax(1)
        is_in[items, new] = True
        squares = flat[items, new] ** 2
        is_better = ~is_in & (squares > best)
        best, parents = np.where(is_better, squares, best), np.where(is_better, new[:, None], parents)
    is_clear = -n.reshape(-1, 1) * np.log1p(-best.clip(0, 1 - _THINNEST)) > 4 * np.log(d) + 2
    weights = is_clear * np.take_along_axis(flat, parents[..., None], -1)[..., 0]
    return tuple(each.reshape(*batch, d) for each in (order, parents, weights))


def _clear_components(correlation: np.ndarray, n: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The loadings, over the unique sds, of those that stand clear of the rest; and the unique variances."""
    values, vectors = np.linalg.eigh(correlation)
    leading, bulk = values[..., : -rank - 1 : -1], values[..., [-rank - 1]].clip(0.5)
    is_clear = leading > np.maximum(1.5 * bulk, (1 + np.sqrt(values.shape[-1] / n)) ** 2)
    loadings = vectors[..., : -rank - 1 : -1].mT * np.sqrt(np.where(is_clear, leading - bulk, 0))[..., None]
    unique = (1 - np.square(loadings).sum(-2)).clip(0.01)
    return loadings / np.sqrt(unique)[..., None, :], unique


def _misfit(correlation: np.ndarray, loadings: np.ndarray, unique: np.ndarray) -> np.ndarray:
    """Minus twice the log likelihood of a row under that factor model, less a constant."""
    precision = np.eye(loadings.shape[-2]) + loadings @ loadings.mT
    scaled = loadings / np.sqrt(unique)[..., None, :]
    explained = np.linalg.solve(precision, scaled @ correlation @ scaled.mT).trace(0, -2, -1)
    return (np.log(unique) + 1 / unique).sum(-1) + np.linalg.slogdet(precision)[1] - explained
