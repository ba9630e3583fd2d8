"""Every objective again, slowly, on dense NumPy arrays and straight from the formulas."""

from types import SimpleNamespace

import numpy as np


def dense(matrix):
    values, mask = np.zeros(matrix.shape), np.zeros(matrix.shape)
    for row, column, value, real in zip(matrix.rows, matrix.columns, matrix.values, matrix.mask, strict=True):
        if real:
            values[row, column], mask[row, column] = value, 1
    return values, mask


def facts(batch):
    (R, rated), (T, linked), (C, mates) = (
        dense(batch.graphs.get("ratings") or batch.interactions),
        dense(batch.trust),
        dense(batch.graphs.get("neighbours", batch.trust)),
    )
    return SimpleNamespace(
        R=R, rated=rated, T=T, linked=linked, A=dense(batch.influence)[0], C=C, mates=mates, mean=R.sum() / rated.sum()
    )


def g(x):
    return 1 / (1 + np.exp(-x))


def root(counts):
    return np.array([count**-0.5 if count else 0 for count in counts])


def error(mask, predicted, target):
    return 0.5 * np.sum(mask * (predicted - target) ** 2)


def held(weight, table):
    return 0.5 * np.sum(weight * np.sum(table.reshape(len(table), -1) ** 2, axis=1))


def flat(p, w):
    return sum(held(w["penalty"], table) for table in p.values())


def by_count(p, d, w):
    return (
        held(w["base_penalty"] + w["penalty"] * d.rated.sum(1) ** 0.5, p["user"])
        + held(w["base_penalty"] + w["penalty"] * d.rated.sum(0) ** 0.5, p["item"])
        + bias_penalties(p, w)
    )


def bias_penalties(p, w):
    return held(w["user_bias_penalty"], p["user_bias"]) + held(w["item_bias_penalty"], p["item_bias"])


def trust_svd_users(p, d):
    user = p["user"].copy()
    for u in range(len(user)):
        for name, mask in (("implicit", d.rated), ("trustee", d.linked)):
            if name in p and mask[u].any():
                user[u] += p[name][mask[u] > 0].sum(axis=0) / mask[u].sum() ** 0.5
    return user


def trust_svd_errors(p, d, w):
    user = trust_svd_users(p, d)
    loss = error(d.rated, d.mean + p["user_bias"][:, None] + p["item_bias"] + user @ p["item"].T, d.R)
    return loss + (w["trust_weight"] * error(d.linked, p["user"] @ p["trustee"].T, d.T) if "trustee" in p else 0)


def printed_trust_svd_loss(p, d, w):
    users, items = w["penalty"] * root(d.rated.sum(1)), w["penalty"] * root(d.rated.sum(0))
    return (
        trust_svd_errors(p, d, w)
        + held(users, p["user_bias"])
        + held(users + w["trust_weight"] * root(d.linked.sum(1)), p["user"])
        + sum(held(items, p[name]) for name in ("item_bias", "item", "implicit"))
        + held(w["penalty"] * root(d.linked.sum(0)), p["trustee"])
    )


def trust_svd_loss(p, d, w):
    loss, activity = trust_svd_errors(p, d, w) + by_count(p, d, w), d.rated.sum(1)
    if "implicit" in p:
        loss += held(w["implicit_penalty"] * (1 + root(d.rated.sum(0)) * (activity @ d.rated)), p["implicit"])
    if "trustee" in p:
        loss += held(w["trustee_penalty"] * (1 + root(d.linked.sum(0)) * (activity @ d.linked)), p["trustee"])
        loss += held(w["trust_weight"] * d.linked.sum(1) ** 0.5, p["user"])
    return loss


def dlmf_errors(p, d, w):
    own, counts = p["user"] @ p["item"].T, d.rated.sum(1)
    predicted = own + d.mean + p["user_bias"][:, None] + p["item_bias"]
    for u, v in np.argwhere(d.A):
        gap = d.R[u].sum() / counts[u] - d.R[v].sum() / counts[v] if counts[u] and counts[v] else 0
        predicted[u] += d.A[u, v] * (w["alpha"] * (own[v] - own[u]) + w["delta"] * gap)
    return error(d.rated, predicted, d.R) + w["mu"] * held(d.mates.any(axis=1), p["user"] - d.C @ p["user"])


def dlmf_loss(p, d, w):
    return dlmf_errors(p, d, w) + by_count(p, d, w)


def printed_dlmf_loss(p, d, w):
    return dlmf_errors(p, d, w) + held(w["penalty"], p["user"]) + held(w["penalty"], p["item"]) + bias_penalties(p, w)


def list_error(scores, d, w):
    return error(d.R, scores, 1) + error(1 - d.rated, scores, 0) / w["confidence"] * d.rated.mean() ** (1 / 3)


def trust_svd_list_loss(p, d, w):
    return (
        list_error(trust_svd_users(p, d) @ p["item"].T, d, w)
        + w["trust_weight"] * error(d.linked, p["user"] @ p["trustee"].T, d.T)
        + sum(held(w["base_penalty"], p[name]) for name in ("user", "item"))
        + held(w["implicit_penalty"] * (1 + d.rated.sum(0)) ** 0.5, p["implicit"])
        + held(w["trustee_penalty"] * (1 + d.linked.sum(0)) ** 0.5, p["trustee"])
    )


def dlmf_list_loss(p, d, w):
    own = p["user"] @ p["item"].T
    scores = own.copy()
    for u, v in np.argwhere(d.A):
        scores[u] += d.A[u, v] * w["alpha"] * (own[v] - own[u])
    community = w["mu"] * held(d.mates.any(axis=1), p["user"] - d.C @ p["user"])
    return list_error(scores, d, w) + community + sum(held(w["base_penalty"], table) for table in p.values())


def shares(d):
    return d.T / np.maximum(d.T.sum(axis=1, keepdims=True), 1e-12)


def spread(graph, table):
    return 0.5 * sum(graph[a, b] * np.sum((table[a] - table[b]) ** 2) for a, b in np.argwhere(graph))


def pmf_loss(p, d, w):
    return error(d.rated, p["user"] @ p["item"].T, d.R) + flat(p, w)


def bounded_mf_loss(p, d, w):
    simplex = np.exp(p["user"]) / np.exp(p["user"]).sum(axis=1, keepdims=True)
    levels = np.log(d.mean / (1 - d.mean)) + np.array([-1, 1])  # the middles of two equal parts of [-2, 2]
    return error(d.rated, simplex @ g(p["item"] + levels).T, d.R) + flat(p, w)


def rste_loss(p, d, w):
    own = p["user"] @ p["item"].T
    return error(d.rated, g(w["alpha"] * own + (1 - w["alpha"]) * shares(d) @ own), d.R) + flat(p, w)


def socialmf_loss(p, d, w):
    pull = held(d.linked.any(axis=1), p["user"] - shares(d) @ p["user"])
    return error(d.rated, g(p["user"] @ p["item"].T), d.R) + w["trust_weight"] * pull + flat(p, w)


def sorec_loss(p, d, w):
    target = d.T * np.sqrt(d.linked.sum(0) / np.maximum(d.linked.sum(1)[:, None] + d.linked.sum(0), 1))
    social = error(d.linked, g(p["user"] @ p["trustee"].T), target)
    return error(d.rated, g(p["user"] @ p["item"].T), d.R) + w["trust_weight"] * social + flat(p, w)


def soreg_loss(p, d, w):
    return pmf_loss(p, d, w) + w["trust_weight"] * spread(d.T, p["user"])


def gwnmf_loss(p, d, w):
    return soreg_loss(p, d, w) + w["item_weight"] * spread(d.C, p["item"])


def trustmf_loss(p, d, w):
    def model(B, W, V, truster_rates):
        loss = error(d.rated, g((B if truster_rates else W) @ V.T), d.R) + w["trust_weight"] * error(
            d.linked, g(B @ W.T), d.T
        )
        own = d.rated.sum(1)
        counts = d.linked.sum(1) + own * truster_rates, d.linked.sum(0) + own * (not truster_rates), d.rated.sum(0)
        return loss + w["penalty"] * sum(map(held, counts, (B, W, V)))

    return model(p["user"], p["trustee"], p["item"], True) + model(
        p["truster"], p["trustee_user"], p["trustee_item"], False
    )
