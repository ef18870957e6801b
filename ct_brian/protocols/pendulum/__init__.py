"""Garrepalli's experiment: recurrent networks learn to predict a pendulum."""
