"""Every plot. Each returns a matplotlib figure and shows nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from lirt_bayes.analysis.each_trait import require_one_trait
from lirt_bayes.report import item_plots, person_plots, rater_plots
from lirt_bayes.report.model_plots import comparison, recovery, traces
from lirt_bayes.report.rater_plots import rater_network, severity


def _of_one_trait[F: Callable[..., Any]](plot: F) -> F:
    @wraps(plot)
    def checked(fit: Any, *arguments: Any, **keywords: Any) -> Any:
        require_one_trait(getattr(fit, "fit", fit))
        return plot(fit, *arguments, **keywords)

    return checked  # type: ignore[return-value]


category_curves = _of_one_trait(item_plots.category_curves)
information = _of_one_trait(item_plots.information)
item_means = _of_one_trait(item_plots.item_means)
wright_map = _of_one_trait(item_plots.wright_map)
facet_map = rater_plots.facet_map
ranking = _of_one_trait(person_plots.ranking)
growth = _of_one_trait(person_plots.growth)
individual_change = _of_one_trait(person_plots.individual_change)

__all__ = [
    "category_curves",
    "comparison",
    "facet_map",
    "growth",
    "individual_change",
    "information",
    "item_means",
    "ranking",
    "rater_network",
    "recovery",
    "severity",
    "traces",
    "wright_map",
]
