"""Agents that learn to act: continuous actor-critics with any rule as their trace, in one network with their world."""

from ct_brian.agents.actor_critic import ActorCritic
from ct_brian.agents.design import Learning
from ct_brian.agents.gym_world import GymWorld
from ct_brian.agents.loop import ClosedLoop, History

__all__ = ["ActorCritic", "ClosedLoop", "GymWorld", "History", "Learning"]
