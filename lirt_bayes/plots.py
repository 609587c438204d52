"""Every plot. Each returns a matplotlib figure and shows nothing."""

from lirt_bayes.report.item_plots import category_curves, information, item_means, wright_map
from lirt_bayes.report.model_plots import comparison, recovery, traces
from lirt_bayes.report.person_plots import growth, individual_change
from lirt_bayes.report.rater_plots import rater_network, severity

__all__ = [
    "category_curves",
    "comparison",
    "growth",
    "individual_change",
    "information",
    "item_means",
    "rater_network",
    "recovery",
    "severity",
    "traces",
    "wright_map",
]
