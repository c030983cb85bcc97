"""The supervised contrastive loss, written out term by term."""

import math

import numpy as np


def contrastive_by_loops(labels, z, temperature):
    z = z / np.linalg.norm(z, axis=1, keepdims=True)
    terms = []
    for a, label in enumerate(labels):
        others = {k: math.exp(z[a] @ z[k] / temperature) for k in range(len(z)) if k != a}
        logs = [math.log(value / sum(others.values())) for k, value in others.items() if labels[k] == label]
        terms += [-np.mean(logs)] if logs else []
    return np.mean(terms) if terms else 0.0
