"""Learning in recurrent networks: with traces (Shibata, Eq. 11 to 16) and by temporal differences (Garrepalli)."""

from ct_brian.recurrent.evaluation import error_by_length, error_by_period
from ct_brian.recurrent.predictor import Predictor
from ct_brian.recurrent.td_gradient import METHODS, Objective
from ct_brian.recurrent.td_training import train_predictor

__all__ = ["METHODS", "Objective", "Predictor", "error_by_length", "error_by_period", "train_predictor"]
