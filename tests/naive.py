"""The models written out from their definitions, one response at a time.

This reads only a long table of responses and a labelled table of parameters, as a user could,
and shares no code with the package.
"""

import numpy as np
from scipy import stats
from scipy.special import log_softmax, logsumexp

TERMS = ["intercept", "linear", "quadratic"]


class Model:
    def __init__(self, spec, data, parameters):
        self.spec, self.data, self.times = spec, data, data.times
        self.rows = data.to_frame().to_dict("records")
        self.values = {}
        for row in parameters.to_dict("records"):
            labels = {
                k: v
                for k, v in row.items()
                if v is not None
                and k in ("item", "time", "given", "group", "dif_group", "rater", "step", "term")
            }
            self.values[row["parameter"], frozenset(labels.items())] = row["estimate"]
        self.answers = {
            self.place(row, row["item"], row["time"]): row["score"] for row in self.rows
        }

    def place(self, row, item, time):
        return row["person"], row.get("rater"), *(row[f] for f in self.data.facets), item, time

    def get(self, name, default=None, **labels):
        key = name, frozenset((k, v) for k, v in labels.items() if v is not None)
        return self.values[key] if default is None else self.values.get(key, default)

    def version(self, row):
        item, t, labels = row["item"], self.times.index(row["time"]), {"item": row["item"]}
        drift, dependence = self.spec.drift, self.spec.dependence
        if item in drift and not (isinstance(drift, dict) and t < self.times.index(drift[item])):
            labels["time"] = row["time"]
        if item in dependence and (t or len(self.times) == 1):
            source = dependence[item] if isinstance(dependence, dict) else item
            labels["given"] = self.answers.get(self.place(row, source, self.times[t - 1]))
        if item in self.spec.dif:
            labels["dif_group"] = row[self.spec.dif[item]]
        return labels

    def log_probability(self, row, location):
        version, codes = self.version(row), self.data.categories[self.data.items.index(row["item"])]
        logits = [0 * location]
        for step in range(1, len(codes)):
            logits.append(
                logits[-1]
                + self.get("discrimination", **version)
                * (location - self.get("threshold", step=step, **version))
            )
        return log_softmax(logits, axis=0)[codes.index(row["score"])]

    def offset(self, row):
        severity = self.get("severity", **self.seat(row)) if "rater" in row else 0
        return severity + sum(self.get("facet", term=f"{f}[{row[f]}]") for f in self.data.facets)

    def seat(self, row):
        return {"rater": row["rater"], "time": row["time"] if self.spec.severity_by_time else None}

    def normal(self, n):
        """The mean and covariance of person n's traits."""
        person = self.data.covariates.iloc[n] if self.data.covariates.shape[1] else {}
        column = self.spec.group or next(iter(self.spec.dif.values()), None)
        group = person[column] if column else None
        covariates = ["x"] if self.spec.regression else []
        if self.spec.centre_covariates:
            person = {"x": person["x"] - self.data.covariates.x.mean()}
        if self.spec.family == "gmfml":
            return self.growth(n, person, group, covariates)
        size, own = len(self.times), group if self.spec.group_sd else None
        mean = [
            self.get("mean", 0.0, time=t, group=group)
            + sum(self.get("regression", time=t, term=x) * person[x] for x in covariates)
            for t in self.times
        ]
        sd = np.array([self.get("sd", 1.0, time=t, group=own) for t in self.times])
        correlation = np.eye(size)
        for a in range(size):
            for b in reversed(range(a)):
                if self.spec.correlation == "markov" and a - b > 1:
                    value = correlation[a, b + 1] * correlation[b + 1, b]
                else:
                    value = self.get("correlation", time=self.times[a], given=self.times[b])
                correlation[a, b] = correlation[b, a] = value
        return np.array(mean), np.outer(sd, sd) * correlation

    def innovation(self, group, time):
        group, time = group if self.spec.group_sd else None, time if self.spec.sd_by_time else None
        return self.get("innovation_sd", group=group, time=time)

    def growth(self, n, person, group, covariates):
        time = self.data.time_values - self.data.time_values[0]
        lag = np.abs(np.subtract.outer(range(len(time)), range(len(time))))
        one, two = (self.get("ar", 0.0, term=f"lag{k}") for k in (1, 2))
        correlation = [1, one / (1 - two)]
        while len(correlation) < len(time) + 1:
            correlation.append(one * correlation[-1] + two * correlation[-2])
        variance = self.innovation(group, self.times[0]) ** 2 / (
            1 - one * correlation[1] - two * correlation[2 % len(correlation)]
        )
        covariance = variance * np.array(correlation)[lag]
        if self.data.ages is not None:
            time = self.data.ages[n] - np.nanmin(self.data.ages)
            gaps = np.concatenate([np.diff(ages[~np.isnan(ages)]) for ages in self.data.ages])
            covariance = variance * one ** (np.abs(np.subtract.outer(time, time)) / np.median(gaps))
        if self.spec.group_sd or self.spec.sd_by_time:
            own = [self.innovation(group, t) for t in self.times]
            covariance = covariance * np.outer(own, own) / own[0] ** 2
        mean, since = 0, time - time[0]
        for q, term in enumerate(TERMS[: self.spec.growth + 1]):
            effects = sum(
                self.get("regression", term=f"{term}:{x}") * person[x] for x in covariates
            )
            power = since if self.spec.cohort and q == 1 else time**q
            mean = mean + (self.get("growth", group=group, term=term) + effects) * power

        def further(name, **labels):
            effects = sum(self.get(name, 0.0, term=x, **labels) * person[x] for x in covariates)
            return self.get(name, 0.0, group=group, **labels) + effects

        schedule = since
        if self.data.ages is not None:
            schedule = (self.data.ages - self.data.ages[:, :1]).mean(0)
        departures = [further("departure", time=t) for t in self.times]
        mean = mean + further("cohort") * time[0] + np.interp(since, schedule, departures)
        own = group if self.spec.heteroskedastic else None
        for a in self.spec.random_effects:
            for b in self.spec.random_effects:
                pair = ":".join(sorted((a, b), key=TERMS.index))
                tau = self.get("random_sd", group=own, term=a) * self.get(
                    "random_sd", group=own, term=b
                )
                tau *= 1 if a == b else self.get("random_correlation", group=own, term=pair)
                covariance = covariance + tau * np.outer(
                    time ** TERMS.index(a), time ** TERMS.index(b)
                )
        return mean, covariance

    def ratings(self, n):
        """Person n's responses, by rating."""
        found, person = {}, self.data.persons.person[n]
        for row in self.rows:
            if row["person"] == person:
                found.setdefault(self.place(row, None, row["time"]), []).append(row)
        return list(found.values())

    def joint(self, trait, location):
        """The density of the responses, traits and deviations, with ratings in the data's order."""
        total, location = 0.0, iter(location)
        for n, own in enumerate(trait):
            total += stats.multivariate_normal.logpdf(own, *self.normal(n))
            for rows in self.ratings(n):
                here = next(location)
                centre = own[self.times.index(rows[0]["time"])] - self.offset(rows[0])
                if getattr(self.spec, "severity", None) == "random":
                    total += stats.norm.logpdf(
                        here, centre, self.get("severity_sd", **self.seat(rows[0]))
                    )
                else:
                    assert abs(here - centre) < 1e-9
                total += sum(self.log_probability(row, here) for row in rows)
        return total

    def on_grid(self, n, nodes):
        """Person n's grid for each occasion attended, and the log joint weight of every node."""
        ratings = self.ratings(n)
        seen = sorted({self.times.index(rows[0]["time"]) for rows in ratings})
        mean, covariance = self.normal(n)
        mean, covariance = mean[seen], covariance[np.ix_(seen, seen)]
        axes = [
            m + sd * np.linspace(-8, 8, nodes)
            for m, sd in zip(mean, np.sqrt(np.diag(covariance)), strict=True)
        ]
        mesh = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        weight = stats.multivariate_normal.logpdf(mesh, mean, covariance) + sum(
            np.log(axis[1] - axis[0]) for axis in axes
        )
        z = np.linspace(-7, 7, 141)
        for rows in ratings:
            k = seen.index(self.times.index(rows[0]["time"]))
            location = axes[k] - self.offset(rows[0])
            if getattr(self.spec, "severity", None) == "random":
                location = location[:, None] + self.get("severity_sd", **self.seat(rows[0])) * z
                own = logsumexp(
                    sum(self.log_probability(row, location) for row in rows)
                    + log_softmax(-0.5 * z**2),
                    axis=1,
                )
            else:
                own = sum(self.log_probability(row, location) for row in rows)
            weight = weight + own.reshape([-1 if i == k else 1 for i in range(len(seen))])
        return mesh, weight

    def marginal(self, nodes=161, persons=None):
        """Each person's log-likelihood, by brute force."""
        persons = range(self.data.n_persons) if persons is None else persons
        return np.array(
            [logsumexp(self.on_grid(n, nodes)[1]) if self.ratings(n) else 0 for n in persons]
        )
