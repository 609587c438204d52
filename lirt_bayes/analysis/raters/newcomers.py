"""Raters who are new to a fit, measured on its scale."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lirt_bayes.analysis.each_trait import require_one_trait
from lirt_bayes.analysis.raters.flags import flags
from lirt_bayes.analysis.raters.profiles import SEVERITY, Profiles
from lirt_bayes.analysis.raters.ratings import Ratings
from lirt_bayes.data.align import aligned
from lirt_bayes.data.cells import meaning
from lirt_bayes.data.responses import Responses, sort_order
from lirt_bayes.errors import InputError, listing
from lirt_bayes.inference.packing import cautioned
from lirt_bayes.model.linear import components
from lirt_bayes.model.raters.backwards import is_backwards
from lirt_bayes.results.fit import Z_95, Fit


def new_raters(fit: Fit, data: Responses) -> pd.DataFrame:
    """Measure the raters in `data` whom the fit has not seen, without fitting again.

    They must score performances that the fit's raters have scored too, in the fit or in `data`.
    Persons with the fit's ids are the fit's persons. Items, facets and the fitted raters'
    severities are held.

    Returns
    -------
    DataFrame
        A row for each new rater, with `n_ratings`, `severity` with its `se` and 95% interval, and
        `noise`, `slope`, `stretch` and `flag` as in `rater_report`, against the fit's raters.
    """
    require_one_trait(cautioned(fit))
    if not (fit.data.raters and isinstance(data, Responses) and data.raters):
        raise InputError("Both the fit and the new data need a 'rater'. Name that column.")
    design, values, count = fit.design, fit.estimates(), len(fit.data.raters)
    known = set(map(meaning, fit.data.raters))
    names = [name for name in data.raters if meaning(name) not in known]
    if not names:
        raise InputError("The fit has all these raters already. Use rater_report.")
    like = replace(fit.data, raters=fit.data.raters + names)
    unfitted = [i for i in range(len(like.facets)) if i not in design.raters.facets]
    new = aligned(_untimed(data), _untimed(like), unfitted)
    # A rating that the fit has would count twice.
    again = _keys(new, with_rater=True).isin(_keys(fit.data, with_rater=True))
    batches = Ratings.of(design, values), Ratings.of(design, values, new.select(~again[new.rating]))
    performance = _keys(fit.data).append(_keys(batches[1].data)).factorize()[0]
    rater = np.concatenate([own.rater for own in batches])
    joined = components(np.maximum(rater - count + 1, 0), performance)
    if (apart := joined[1:] != joined[0]).any():
        raise InputError(
            f"The raters {listing(np.array(names, object)[apart])} share no performance with the "
            "fit's raters, so their severity cannot be told from the persons' level. Let them "
            "score some that those have scored, under the same ids."
        )
    fitted = fit.summarise(
        pd.DataFrame(index=range(count)), lambda own: design.raters.mean_severity(own["severity"])
    )
    old = np.arange(len(like.raters)) < count
    profiles = Profiles(batches, performance, np.pad(fitted.estimate, (0, len(names))), held=old)
    severity = profiles.values[:, SEVERITY]
    # The scale itself is only as certain as the panel's severities.
    se = np.hypot(profiles.se[:, SEVERITY], np.sqrt(np.mean(fitted.se**2) / count))
    se[old] = fitted.se
    table = pd.DataFrame({"rater": like.raters, "n_ratings": profiles.count, "severity": severity})
    table = table.assign(se=se, lower=severity - Z_95 * se, upper=severity + Z_95 * se)
    table = table.join(profiles.table(old))
    backwards = _runs_against(profiles, batches[1])
    found = flags(table.assign(halo=np.nan, others_halo=np.nan), backwards, profiles.logit)
    return table.assign(flag=found)[~old].reset_index(drop=True)


def _runs_against(profiles: Profiles, new: Ratings) -> np.ndarray:
    """Marks the raters whose scores fall as the others' view of a performance rises."""
    data = new.data
    rows = pd.DataFrame({"rater": new.rater, "others": profiles.others()[0][-len(new.rater) :]})
    share = pd.Series(data.score / data.max_score[data.item])
    rows["own"] = (share - share.groupby(data.item).transform("mean")).groupby(data.rating).mean()
    by_rater = rows.groupby("rater")
    correlation = by_rater.own.corr(rows.others).reindex(range(len(profiles.count)))
    return is_backwards(correlation.to_numpy(), profiles.count)


def _untimed(data: Responses) -> Responses:
    """The fit knows of no drift at new times. Of a response scored twice, the last counts."""
    data = replace(data, rating_time=None, rating_times=[])
    order, repeat = sort_order(*data.keys)
    return data.select(order[~np.append(repeat, False)])


def _keys(data: Responses, with_rater: bool = False) -> pd.MultiIndex:
    """What tells each rating's performance, in any data on the same occasions and facets."""
    lead = data.rating_start
    ids = [
        own.map(lambda x: str(meaning(x))).to_numpy()[data.person[lead]]
        for _, own in data.persons.items()
    ]
    others = [data.time[lead], *data.facet[lead].T] + [data.rater[lead]] * with_rater
    return pd.MultiIndex.from_arrays([*ids, *others])
