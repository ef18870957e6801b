"""Who drives whom in a recording: the test for edges, the scores of traces, and the baselines."""

from ct_brian.inference.analysis import Analysis, infer
from ct_brian.inference.baselines import correlation_lead, granger_lead
from ct_brian.inference.evidence import DEFAULT_ALPHA, TRACE, Evidence, Inference, partial_label
from ct_brian.inference.options import Options
from ct_brian.inference.statistics import auroc, roc_curve, sign_test, wilson_interval

__all__ = [
    "DEFAULT_ALPHA",
    "TRACE",
    "Analysis",
    "Evidence",
    "Inference",
    "Options",
    "auroc",
    "correlation_lead",
    "granger_lead",
    "infer",
    "partial_label",
    "roc_curve",
    "sign_test",
    "wilson_interval",
]
