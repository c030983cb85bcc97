"""Keras's Muon, with fewer and larger operations."""

import collections

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.system import keras_hooks


class Muon(keras_hooks.UpdatesTogether, keras.optimizers.Muon):
    """Takes the same steps as Keras's Muon, but orthogonalises all the matrices of one shape as a stack.

    Each orthogonalisation is fifteen matrix products, so one by one they were most of a small model's operations.
    """

    def update_together(self, gradients: list[Tensor], variables: list[keras.Variable], learning_rate: Tensor) -> None:
        by_shape = collections.defaultdict(list)
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self.index_of(variable)
            if self.adam_velocities[index] is not None:  # Muon leaves vectors to Adam
                self.update_step(gradient, variable, learning_rate)
                continue
            momentum = self.momentum * self.momentums[index] + gradient
            self.assign(self.momentums[index], momentum)
            direction = gradient + self.momentum * momentum if self.nesterov else momentum
            by_shape[tuple(variable.shape)].append((variable, direction))

        for group in by_shape.values():
            stack = ops.stack([direction for _, direction in group])
            updates = ops.unstack(self.zeropower_via_newtonschulz5(stack, self.ns_steps))
            for (variable, _), update in zip(group, updates, strict=True):
                self.assign_sub(variable, self.lr_adjust(learning_rate * update))
