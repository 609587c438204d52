"""The models written out from their definitions, one response at a time.

This reads only a long table of responses and a labelled table of parameters, as a user could,
and shares no code with the package.
"""

import re

import numpy as np
from scipy import linalg, stats
from scipy.special import log_softmax, logsumexp

TERMS = ["intercept", "linear", "quadratic"]
LABELS = (
    "item",
    "trait",
    "time",
    "given_trait",
    "given",
    "group",
    "dif_group",
    "rater",
    "rating_time",
    "step",
    "term",
)


class Model:
    def __init__(self, spec, data, parameters):
        self.spec, self.data, self.times = spec, data, data.times
        self.rows = data.to_frame().to_dict("records")
        named = spec.random_effects or ()
        self.coefficients = [term for term in TERMS if term in named]
        self.terms = [term for term in named if term not in TERMS]
        self.terms += [f"person:{name}" for name in spec.testlets]
        self.values = {}
        for row in parameters.to_dict("records"):
            labels = {k: v for k, v in row.items() if v is not None and k in LABELS}
            self.values[row["parameter"], frozenset(labels.items())] = row["estimate"]
        self.answers = {
            self.place(row, row["item"], row["time"]): row["score"] for row in self.rows
        }

    def place(self, row, item, time):
        return row["person"], row.get("rater"), *(row[f] for f in self.data.facets), item, time

    def get(self, name, default=None, **labels):
        key = name, frozenset((k, v) for k, v in labels.items() if v is not None)
        return self.values[key] if default is None else self.values.get(key, default)

    def knots(self):
        """With own times, each departure's term and its time since entry."""
        terms = [
            dict(labels).get("term", "") for name, labels in self.values if name == "departure"
        ]
        named = {term.partition(":")[0] for term in terms if term.startswith("after")}
        return dict(sorted(((term, float(term.split()[1])) for term in named), key=lambda x: x[1]))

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
        severity = (
            self.get("severity", **self.seat(row), rating_time=row.get("rating_time"))
            if "rater" in row
            else 0
        )
        facets = sum(self.get("facet", term=f"{f}[{row[f]}]") for f in self.data.facets)
        return severity + facets - self.shared(row)

    def shared(self, row, only=lambda term: True):
        """The sum of the effects that this response shares with other persons'."""
        terms = [term for term in self.terms if "person" not in term and only(term)]
        levels = (":".join(f"{c}[{row[c]}]" for c in term.split(":")) for term in terms)
        return sum(self.get("random_effect", 0.0, term=level) for level in levels)

    def personal(self, row):
        """The SD of each effect that this response shares with others of its person, by level."""
        found = {}
        if getattr(self.spec, "severity", None) == "random":
            rating = self.place(row, None, row["time"])
            found[rating] = self.get("severity_sd", **self.seat(row))
        for term in (term for term in self.terms if "person" in term):
            _, *others = term.split(":")
            if others == ["item"]:
                found[term, row["item"]] = self.get("random_sd", 0.0, term=term, item=row["item"])
            elif others[0] in self.spec.testlets:
                if row["item"] in self.spec.testlets[others[0]]:
                    found[term, row["time"]] = self.get("random_sd", term=term)
            else:
                anew = [row["time"]] * any(name in self.data.facets for name in others)
                found[term, *(row[name] for name in others), *anew] = self.get(
                    "random_sd", term=term
                )
        return found

    def locations(self, n):
        """Person n's responses, and the mean and covariance of the traits and their locations.

        These traits are without the effects of clusters.
        """
        rows = [row for rating in self.ratings(n) for row in rating]
        mean, covariance = self.normal(n)
        time = [*range(len(mean)), *map(self.cell, rows)]
        offsets = [0] * len(mean) + [self.offset(row) for row in rows]
        effects = [{}] * len(mean) + [self.personal(row) for row in rows]
        shared = [[sum(sd**2 for k, sd in a.items() if k in b) for b in effects] for a in effects]
        return rows, mean[time] - offsets, covariance[np.ix_(time, time)] + shared

    def cell(self, row):
        return self.times.index(row["time"])

    def by_brute_force(self, n, points=2**16):
        """Person n's log-likelihood, from normal draws of the locations."""
        rows, mean, covariance = self.locations(n)
        if not rows:
            return 0.0
        mean, covariance = mean[-len(rows) :], covariance[-len(rows) :, -len(rows) :]
        sizes, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(sizes.clip(0)))[:, sizes > 1e-10][:, ::-1]
        uniform = stats.qmc.Sobol(root.shape[1], rng=n).random(points)
        raw, centre = stats.norm.ppf(uniform + 2.0**-31), np.zeros(root.shape[1])
        # Two short rounds move the draws to where the person is.
        for count in (2**11, 2**11, points):
            z = centre + raw[:count]
            drawn = mean[:, None] + root @ z.T
            terms = [self.log_probability(row, at) for row, at in zip(rows, drawn, strict=True)]
            weight = sum(terms) + (raw[:count] ** 2 - z**2).sum(1) / 2
            centre = np.exp(weight - logsumexp(weight)) @ z
        return logsumexp(weight) - np.log(points)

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

        def further(name, term=None, **labels):
            own = {"term": term} if term else {}
            effects = sum(
                self.get(name, 0.0, term=f"{term}:{x}" if term else x, **labels) * person[x]
                for x in covariates
            )
            return self.get(name, 0.0, group=group, **own, **labels) + effects

        if self.data.ages is None:
            mean = mean + np.array([further("departure", time=t) for t in self.times])
        else:
            if knots := self.knots():
                mean = mean + np.interp(
                    since, [*knots.values()], [further("departure", term) for term in knots]
                )
            average = np.mean(self.data.ages[:, 0]) - np.nanmin(self.data.ages)
            mean = mean + further("cohort") * time[0]
            mean = mean + further("cohort", "linear") * (time[0] - average) * since
        own = group if self.spec.heteroskedastic else None
        for a in self.coefficients:
            for b in self.coefficients:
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


class Prior:
    """The default priors as the manual states them, of a `Model` without known values.

    `drawn` has what lies behind heavy-tailed severities, which is not in a parameter table.
    """

    def __init__(self, model, drawn):
        self.model, self.spec, self.drawn = model, model.spec, drawn
        self.growth = model.spec.family == "gmfml"
        # Every quantity that has a prior, and their log density within the constraints.
        self.point, self.log_density = [], 0.0
        self.unit = 1.0
        if getattr(self.spec, "reference_item", None):
            self.unit = np.exp(-np.mean(np.log(self.baseline_slopes())))
        self.items()
        self.means()
        self.covariance()
        self.terms()
        if "rater" in model.rows[0]:
            self.raters()
        for name, levels in model.data.facets.items():
            self.normal(
                [self.get("facet", term=f"{name}[{x}]") for x in levels], 3, len(levels) - 1
            )

    def get(self, name, default=None, **labels):
        """On the scale that is sampled, where the log slopes balance."""
        value = self.model.get(name, default, **labels)
        if name == "log_sd_mean":
            return value - np.log(self.unit)
        if name in ("correlation", "ar", "random_correlation", "log_sd_spread"):
            return value
        return value * self.unit if name == "discrimination" else value / self.unit

    def rows(self, name):
        return [dict(labels) for parameter, labels in self.model.values if parameter == name]

    def add(self, values, law):
        self.point += list(values)
        self.log_density += np.sum(law.logpdf(values))

    def normal(self, values, sd, free, centre=0.0):
        """Values that lie in a subspace of `free` dimensions."""
        self.point += list(values)
        apart = (np.array(values) - centre) / sd
        self.log_density += -apart @ apart / 2 - free * np.log(sd * np.sqrt(2 * np.pi))

    def baseline_slopes(self):
        first = {}
        for version in self.rows("discrimination"):
            first.setdefault(version["item"], self.model.get("discrimination", **version))
        return list(first.values())

    def items(self):
        model, spec, versions = self.model, self.spec, self.rows("discrimination")
        listed = {"free": model.data.items, "common": ()}.get(
            spec.discrimination, spec.discrimination
        )
        own = [version["item"] in listed for version in versions]
        distinct = [v for v, free in zip(versions, own, strict=True) if free]
        distinct += [v for v, free in zip(versions, own, strict=True) if not free][:1]
        logs = np.log([self.get("discrimination", **version) for version in distinct])
        self.normal(logs, 1, len(logs) - self.growth, 0 if self.growth else 0.5)

        floor, flatness = (
            (0.1, 4) if not self.growth else (0.01, 2) if spec.sparse_prior else (1, 1)
        )
        persons, means = list(model.data.persons.person), {}
        by_person = {person: model.normal(n)[0] for n, person in enumerate(persons)}
        for row in model.rows:
            mean = by_person[row["person"]][model.times.index(row["time"])]
            labels = frozenset((k, v) for k, v in model.version(row).items() if v is not None)
            means.setdefault(labels, []).append(mean / self.unit)
        widths = []
        for version in versions:
            steps = range(1, len(model.data.categories[model.data.items.index(version["item"])]))
            beta = np.array([self.get("threshold", step=k, **version) for k in steps])
            width = np.sqrt(floor + flatness / self.get("discrimination", **version) ** 2)
            widths.append((3 if self.growth else 5) * width * max(1, len(steps) / 6))
            own = beta if spec.steps == "item" else beta.mean(keepdims=True)
            self.add(own - np.mean(means[frozenset(version.items())]), stats.norm(0, widths[-1]))
        if spec.steps == "shared":
            self.normal(beta - beta.mean(), np.mean(widths), len(beta) - 1)

    @property
    def gap(self):
        data = self.model.data
        times = [data.time_values] if data.ages is None else data.ages
        gaps = np.concatenate([np.diff(own[~np.isnan(own)]) for own in times])
        return np.median(gaps) if len(gaps) else 1

    def means(self):
        """The first group's changes, the others' contrasts, and covariates' effects per SD."""
        spec, people = self.spec, self.model.data.covariates
        groups = list(dict.fromkeys(people["group"])) if spec.groupings else [None]
        slopes = {"x": people["x"].std(ddof=0)} if spec.regression else {}

        def row(name, slope_name, slope_term="{}", **labels):
            first, *others = (self.get(name, 0.0, group=group, **labels) for group in groups)
            terms = [
                sd * self.get(slope_name, 0.0, **labels | {"term": slope_term.format(x)})
                for x, sd in slopes.items()
            ]
            return np.array([first, *(other - first for other in others), *terms])

        if not self.growth:
            table = np.array([row("mean", "regression", time=t) for t in self.model.times])
            fixed = len(groups) if spec.shared_baseline else 1
            self.add(np.diff(table, axis=0, prepend=0).ravel()[fixed:], stats.norm(0, 5))
            return
        table = [
            self.gap**q * row("growth", "regression", term + ":{}", term=term)
            for q, term in enumerate(TERMS[: spec.growth + 1])
        ]
        self.add(np.ravel(table)[1:], stats.norm(0, 5))
        columns = [({"group": group} if group else {}, 1) for group in groups]
        for labels, sd in columns + [({"term": x}, sd) for x, sd in slopes.items()]:

            def under(term, labels=labels):
                return labels | {"term": f"{term}:{labels['term']}" if "term" in labels else term}

            if spec.cohort:
                self.add([self.gap * sd * self.get("cohort", **labels)], stats.norm(0, 5))
                self.add(
                    [self.gap**2 * sd * self.get("cohort", **under("linear"))], stats.norm(0, 5)
                )
            own = [x for x in self.rows("departure") if x == labels | {"time": x.get("time")}]
            if own := own or list(map(under, self.model.knots())):
                values = [sd * self.get("departure", **x) for x in own]
                self.normal(values, 5, len(own) - spec.growth - 1)

    def covariance(self):
        spec, model = self.spec, self.model
        sds = [self.get("sd", **labels) for labels in self.rows("sd")]
        self.add(sds, stats.lognorm(1 if self.growth else 0.7))
        if not self.growth:
            matrix = model.normal(0)[1]
            for labels in self.rows("correlation"):
                ends = (model.times.index(labels[key]) for key in ("given", "time"))
                self.add([partial_correlation(matrix, *ends)], stats.uniform(-1, 2))
            return
        one, two = (self.get("ar", 0.0, term=f"lag{k}") for k in (1, 2))
        law = stats.uniform(-1, 2) if model.data.ages is None else stats.uniform(0, 1)
        self.add([one / (1 - two), two][: spec.ar], law)
        for labels in (x for x in self.rows("random_sd") if x["term"] in TERMS):
            per_gap = self.gap ** TERMS.index(labels["term"])
            self.add([per_gap * self.get("random_sd", **labels)], stats.halfnorm(0, 2))
        terms = model.coefficients
        for labels in self.rows("random_correlation"):
            matrix = np.eye(len(terms))
            for a, b in zip(*np.triu_indices(len(terms), 1), strict=True):
                pair = labels | {"term": f"{terms[a]}:{terms[b]}"}
                matrix[a, b] = matrix[b, a] = self.get("random_correlation", **pair)
            ends = map(terms.index, labels["term"].split(":"))
            self.add([partial_correlation(matrix, *ends)], stats.beta(2, 2, -1, 2))

    def terms(self):
        for labels in (x for x in self.rows("random_sd") if x["term"] not in TERMS):
            self.add([self.get("random_sd", **labels)], stats.halfnorm(0, 2))
        for labels in self.rows("random_effect"):
            sd = self.get("random_sd", term=re.sub(r"\[.*?\]", "", labels["term"]))
            self.add([self.get("random_effect", **labels)], stats.norm(0, sd))

    def raters(self):
        rows = self.rows("severity")
        severity = np.array([self.get("severity", **labels) for labels in rows])
        by_rater, by_time = (
            np.array(
                [
                    [x.get(key) == level for x in rows]
                    for level in dict.fromkeys(x.get(key) for x in rows)
                ],
                float,
            )
            for key in ("rater", "time")
        )
        main = by_rater @ severity / by_rater.sum(1)
        self.pooled("severity", main, linalg.null_space(np.ones((1, len(main)))))
        if self.spec.severity_by_time:
            basis = linalg.null_space(np.vstack([by_rater, by_time]))
            self.pooled("severity_drift", severity - main @ by_rater, basis)
        if self.spec.severity == "random":
            centre, spread = self.get("log_sd_mean"), self.get("log_sd_spread")
            self.add([centre], stats.norm(-0.5, 1))
            self.add([spread], stats.halfnorm(0, 0.5))
            self.add(
                np.log([self.get("severity_sd", **x) for x in rows]), stats.norm(centre, spread)
            )

    def pooled(self, name, values, basis):
        """Normal within the span of an orthonormal basis, or with heavy tails projected onto it."""
        if not basis.shape[1]:
            return
        spread = self.get(f"{name}_spread")
        self.add([spread], stats.halfnorm(0, 1))
        if not self.spec.heavy_tails:
            self.normal(values, spread, basis.shape[1])
            return
        divisor, own = 0.05 / 3 + self.drawn[f"{name}_outlier"], self.drawn[name]
        assert np.allclose(basis @ basis[(basis**2).sum(1) > 1e-9].T @ own, values)
        self.add(divisor, stats.truncnorm(0.05 / 3, np.inf))
        self.add(own, stats.norm(0, np.hypot(spread, 0.05 / divisor)))


def partial_correlation(covariance, first, last):
    """Of two positions, given those between them."""
    precision = np.linalg.inv(covariance[first : last + 1, first : last + 1])
    return -precision[0, -1] / np.sqrt(precision[0, 0] * precision[-1, -1])
