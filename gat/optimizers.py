"""Optimizers."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import check_rate
from gat.system import keras_hooks

__all__ = ["Adan"]


@keras.saving.register_keras_serializable(package="gat")
class Adan(keras_hooks.Optimizer):
    """Adaptive Nesterov momentum (Xie et al., 2022).

    At step k, with δ the change in the gradient g since the last step (0 at the first):

        m ← β₁m + (1 − β₁) g
        v ← β₂v + (1 − β₂) δ
        n ← β₃n + (1 − β₃) (g + β₂δ)²
        θ ← [θ − η (m̂ + β₂v̂) / (√n̂ + ε)] / (1 + λη)

    where a hat divides by 1 − βᵏ. As in the authors' released optimizer and in Keras's Adam, the
    betas are decay rates; the paper's are their complements, and it corrects no bias. λ is
    `weight_decay`. Keras's other optimizer arguments work as usual.

    Examples:
        >>> weight = keras.Variable(1.0)
        >>> _ = Adan(learning_rate=0.1).apply([keras.ops.convert_to_tensor(2.0)], [weight])
        >>> round(float(weight.numpy()), 4)  # the first step is as long as the learning rate
        0.9
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.98,
        beta_2: float = 0.92,
        beta_3: float = 0.99,
        epsilon: float = 1e-7,
        weight_decay: float | None = None,
        name: str = "adan",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs)
        for label, beta in (("beta_1", beta_1), ("beta_2", beta_2), ("beta_3", beta_3)):
            check_rate(label, beta)
        self.beta_1, self.beta_2, self.beta_3, self.epsilon = beta_1, beta_2, beta_3, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._means, self._changes, self._squares, self._previous = self.add_optimizer_variables(
            variables, ["mean", "change", "square", "previous_gradient"]
        )

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index = self.index_of(variable)
        m, v, n, previous = (slots[index] for slots in (self._means, self._changes, self._squares, self._previous))
        g = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        rate, step = ops.cast(learning_rate, variable.dtype), ops.cast(self.iterations + 1, variable.dtype)
        change = ops.where(step > 1, g - previous, ops.zeros_like(g))

        def average(slot: keras.Variable, beta: float, new: Tensor) -> Tensor:
            value = beta * slot + (1 - beta) * new
            self.assign(slot, value)
            return value / (1 - ops.power(ops.cast(beta, variable.dtype), step))

        direction = average(m, self.beta_1, g) + self.beta_2 * average(v, self.beta_2, change)
        spread = ops.sqrt(average(n, self.beta_3, ops.square(g + self.beta_2 * change)))
        moved = variable - rate * direction / (spread + self.epsilon)
        if self.decays(variable):
            moved = moved / (1 + self.weight_decay * rate)
        self.assign(variable, moved)
        self.assign(previous, g)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in ("beta_1", "beta_2", "beta_3", "epsilon")}
