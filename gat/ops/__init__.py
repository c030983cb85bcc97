"""The maths of the layers as pure functions, each with a portable and a fused form. Private."""
