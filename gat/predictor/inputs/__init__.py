"""From encoded tables to a network's inputs, in the same way for training and for prediction."""
