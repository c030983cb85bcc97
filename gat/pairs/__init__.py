"""What is known of a pair of nodes before any network looks at it. Nothing here imports Keras.

Saved models depend on the exact values and order of these features.
"""
