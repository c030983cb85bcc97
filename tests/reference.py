"""Graph attention from its equations, on a dense adjacency in float64. It shares no code with `gat`."""

import numpy as np


def attend(arrays, edges, *, heads, merge="concat", slope=0.2, residual=False, edge_messages=False, relations=None):
    """The output and the attention of a layer whose weights and inputs are in `arrays`, by name."""
    get = arrays.get
    x = arrays["x"]
    x_receivers = get("receiver_features", x)
    z = (x @ arrays["kernel"]).reshape(len(x), heads, -1) + get("kernel_bias", 0)
    q = (x_receivers @ get("receiver_kernel", arrays["kernel"])).reshape(len(x_receivers), heads, -1)
    q = q + get("receiver_bias", get("kernel_bias", 0))

    sends, receives = np.eye(len(x))[edges[:, 0]], np.eye(len(x_receivers))[edges[:, 1]]  # (E, nodes)
    z_j, q_i = np.einsum("en,nhu->ehu", sends, z), np.einsum("en,nhu->ehu", receives, q)
    along = arrays["edge_features"] @ arrays["edge_kernel"] if "edge_kernel" in arrays else None

    def rho(values):
        return np.where(values.real > 0, values, slope * values)

    if "attention_vector" in arrays:
        hidden = z_j + q_i + (0 if along is None else along.reshape(z_j.shape))
        scores = (arrays["attention_vector"] * rho(hidden)).sum(-1)
    elif "sender_vector" in arrays:
        hidden = (z_j * arrays["sender_vector"] + q_i * arrays["receiver_vector"]).sum(-1)
        scores = rho(hidden + (0 if along is None else along))
    else:
        k = (x @ get("key_kernel", arrays["kernel"])).reshape(z.shape) + get("key_bias", get("kernel_bias", 0))
        k_j = np.einsum("en,nhu->ehu", sends, k) + (0 if along is None else along.reshape(z_j.shape))
        scores = (q_i * k_j).sum(-1) / np.sqrt(z.shape[2])
    if relations is not None:
        scores = scores + np.eye(len(arrays["relation_bias"]))[relations] @ arrays["relation_bias"]
    if "positions" in arrays:
        gram = arrays["positions"] @ arrays["positions"].T
        scores = scores + gram[edges[:, 0], edges[:, 1], None] * arrays["position_scale"]

    alpha = np.exp(scores) / (receives @ receives.T @ np.exp(scores))
    if edge_messages:
        z_j = z_j + (arrays["edge_features"] @ get("message_kernel", arrays["edge_kernel"])).reshape(z_j.shape)
    y = np.einsum("en,eh,ehu->nhu", receives, alpha * get("edge_weights", np.ones(len(edges)))[:, None], z_j)
    y = y.reshape(len(y), -1) if merge == "concat" else y.mean(axis=1)
    if "self_kernel" in arrays:
        y = np.concatenate([x_receivers @ arrays["self_kernel"], y], axis=1)
    skip = get("bias", 0)
    if residual:
        skip = skip + (x_receivers @ arrays["residual_kernel"] if "residual_kernel" in arrays else x_receivers)
    if "gate_kernel" not in arrays:
        return y + skip, alpha
    gate = 1 / (1 + np.exp(-np.concatenate([y, skip, y - skip], axis=1) @ arrays["gate_kernel"]))
    return gate * skip + (1 - gate) * y, alpha


def gradients(function, arrays):
    """Of a scalar function of named arrays, by complex steps, which are exact to rounding."""
    result = {name: np.zeros(array.shape) for name, array in arrays.items()}
    for name, array in arrays.items():
        for index in np.ndindex(array.shape):
            stepped = array.astype(complex)
            stepped[index] += 1e-30j
            result[name][index] = function(arrays | {name: stepped}).imag * 1e30
    return result
