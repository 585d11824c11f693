"""Prediction: the segmenter protocol, and the stages that turn its probabilities into results."""
