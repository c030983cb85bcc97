"""Fused kernels, and the bridges that hand them each backend's buffers. All of it is private."""
