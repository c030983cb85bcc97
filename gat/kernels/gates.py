"""The softmax with gates, which the portable path and the CPU and GPU kernels each compute. For an edge with gate g,

    p = exp(min(score − highest, MOST_EXCESS)) / max(Σ g · exp(…), LEAST_MASS),        alpha = g · p,

where `highest` is the receiver's highest score among the edges with g > 0. So a closed edge has no effect at all,
however high its score. A kernel keeps p, which is the derivative that a gate needs even at 0. If all of a receiver's
gates are closed, p is 0.
"""

MOST_EXCESS = 30.0  # only a closed edge can lie above the highest score
LEAST_MASS = 1e-18  # so that p stays finite, and so does the square of the mass in a derivative
