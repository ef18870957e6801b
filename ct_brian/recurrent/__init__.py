"""Learning in recurrent networks: with traces (Shibata, Eq. 11 to 16) and by temporal differences (Garrepalli)."""

from ct_brian.recurrent.elman import Elman, Training, train_elman
from ct_brian.recurrent.evaluation import error_by_length, error_by_period
from ct_brian.recurrent.export import BrianPredictor, to_brian
from ct_brian.recurrent.predictor import Predictor
from ct_brian.recurrent.td_gradient import METHODS, Objective
from ct_brian.recurrent.td_training import train_predictor
from ct_brian.recurrent.trials import Progress

__all__ = [
    "METHODS",
    "BrianPredictor",
    "Elman",
    "Objective",
    "Predictor",
    "Progress",
    "Training",
    "error_by_length",
    "error_by_period",
    "to_brian",
    "train_elman",
    "train_predictor",
]
