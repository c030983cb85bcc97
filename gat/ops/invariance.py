"""The terms that CIGA and its baselines add to the loss. Each takes (B,) class numbers, and (B,) weights that are 0
for padding.
"""

from keras import ops

from gat.data.graph import Tensor

FAR_BELOW = -1e9  # in place of −∞, whose gradients are NaN


def mean(values: Tensor, weights: Tensor, axis: int | None = None) -> Tensor:
    """Returns the weighted mean, or 0 where nothing has any weight."""
    total = ops.sum(weights, axis)
    return ops.sum(values * weights, axis) / ops.where(total > 0, total, 1.0)


def cross_entropies(labels: Tensor, logits: Tensor) -> Tensor:
    """Returns the cross-entropy of each row of logits, whose classes lie along the last axis."""
    return -ops.sum(ops.one_hot(labels, logits.shape[-1], dtype=logits.dtype) * ops.log_softmax(logits), axis=-1)


def contrastive(
    labels: Tensor, z: Tensor, weights: Tensor, temperature: float, wrong: Tensor | None = None, normalize: bool = True
) -> Tensor:
    """Computes `gat.losses.SupervisedContrastive`.

    Given where another model was `wrong`, it is CNC's form: only its mistakes are positives, and only what it got
    right are negatives.
    """
    if normalize:
        z = z * ops.rsqrt(ops.maximum(ops.sum(ops.square(z), axis=1, keepdims=True), 1e-12))
    similarities = ops.matmul(z, ops.transpose(z)) / temperature
    rows = ops.arange(ops.shape(z)[0], dtype="int32")
    others = ops.logical_and(rows[:, None] != rows, weights > 0)
    same = labels[:, None] == labels
    others = others if wrong is None else ops.logical_and(others, same == wrong)
    positives = ops.cast(ops.logical_and(others, same), z.dtype)
    by_anchor = -mean(ops.log_softmax(ops.where(others, similarities, FAR_BELOW)), positives, axis=1)
    return mean(by_anchor, weights * ops.max(positives, axis=1))


def hinge(labels: Tensor, logits: Tensor, spurious_logits: Tensor, weights: Tensor) -> Tensor:
    """Computes `gat.losses.SpuriousHinge`."""
    spurious = cross_entropies(labels, spurious_logits)
    return mean(spurious, weights * ops.cast(spurious > cross_entropies(labels, logits), weights.dtype))


def scale_gradients(labels: Tensor, logits: Tensor) -> Tensor:
    """Returns, for each row, the derivative of the cross-entropy of w · logits at w = 1."""
    errors = ops.softmax(logits) - ops.one_hot(labels, logits.shape[-1], dtype=logits.dtype)
    return ops.sum(errors * logits, axis=1)


def irm(labels: Tensor, logits: Tensor, weights: Tensor, environments: Tensor) -> Tensor:
    """Returns Σ_e g_e², for g_e the mean of `scale_gradients` in environment e (Arjovsky et al., 2019).

    With n > 2 environments in the batch it is scaled by 2 / n, so that one weight suits any number.
    """
    split = _split(weights, environments)
    present = ops.sum(ops.sign(ops.sum(split, axis=1)))
    return ops.sum(ops.square(mean(scale_gradients(labels, logits), split, axis=1))) * 2 / ops.maximum(present, 2)


def risk_variance(labels: Tensor, logits: Tensor, weights: Tensor, environments: Tensor) -> Tensor:
    """Returns V-REx's penalty (Krueger et al., 2021): the variance of the risks of the batch's environments."""
    split = _split(weights, environments)
    return variance(mean(cross_entropies(labels, logits), split, axis=1), ops.sign(ops.sum(split, axis=1)))


def bottleneck(z: Tensor, weights: Tensor) -> Tensor:
    """Returns IB-IRM's penalty (Ahuja et al., 2021): each dimension's variance over the batch, averaged."""
    return ops.mean(variance(z, weights[:, None]))


def intervention(labels: Tensor, logits: Tensor, spurious_logits: Tensor, weights: Tensor) -> Tensor:
    """Returns DIR's penalty (Wu et al., 2022): mean R_k + Var(B · R_k), for R_k the risk with k's spurious part."""
    swapped = logits[None] * ops.sigmoid(ops.stop_gradient(spurious_logits))[:, None]  # (k, B, classes)
    risks = mean(cross_entropies(labels, swapped), weights[None], axis=1)
    return mean(risks, weights) + variance(ops.sum(ops.sign(weights)) * risks, weights)


def variance(values: Tensor, weights: Tensor) -> Tensor:
    """Returns the variance along the first axis. It divides by n and not n − 1, so a single value has none."""
    return mean(ops.square(values - mean(values, weights, axis=0)), weights, axis=0)


def _split(weights: Tensor, environments: Tensor) -> Tensor:
    """Returns a (B, B) matrix with each environment's weights in the row of its first graph, and else zeros."""
    same = ops.cast(environments[:, None] == environments, weights.dtype)
    is_first = ops.cast(ops.sum(ops.tril(same), axis=1, keepdims=True) == 1, weights.dtype)
    return is_first * same * weights
