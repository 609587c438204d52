"""The wider models from their definitions: graded items, traits, splines and a floor class."""

import naive
import numpy as np
from scipy import stats
from scipy.special import log_softmax, logsumexp


class Model(naive.Model):
    """A person's latent vector has every trait at the first occasion, then at the second."""

    def __init__(self, spec, data, parameters):
        self.traits = list(spec.traits) or [None]
        super().__init__(spec, data, parameters)
        self.terms = [term for term in self.terms if term != "spline"]

    def trait_of(self, item):
        return next((name for name, own in self.spec.traits.items() if item in own), None)

    def type_of(self, item):
        given = self.spec.item_type
        return given.get(item, "gpcm") if isinstance(given, dict) else given

    def version(self, row):
        labels = super().version(row)
        if source := self.spec.dependence_within.get(row["item"]):
            labels["given"] = self.answers.get(self.place(row, source, row["time"]))
        if self.spec.invariance:
            labels |= {"time": row["time"], "dif_group": row[self.spec.group]}
        return labels

    def as_rated(self, row):
        """The slope and thresholds, with the rater's style and the facet's steps in them."""
        version, rater = self.version(row), row.get("rater")
        steps = range(1, len(self.data.categories[self.data.items.index(row["item"])]))
        beta = np.array([self.get("threshold", step=k, **version) for k in steps])
        beta = beta.mean() + self.get("rater_stretch", 1.0, rater=rater) * (beta - beta.mean())
        several = len({len(codes) for codes in self.data.categories} - {2}) > 1
        scale = f"{len(steps) + 1} categories" if several else None
        beta += [self.get("rater_step", 0.0, rater=rater, step=k, term=scale) for k in steps]
        if by := getattr(self.spec, "steps_by", None):
            term = ", ".join(filter(None, [f"{by}[{row[by]}]", scale]))
            beta += [self.get("facet_step", 0.0, step=k, term=term) for k in steps]
        slope = self.get("discrimination", **version) * self.get("rater_slope", 1.0, rater=rater)
        return slope, beta

    def place(self, row, item, time):
        return *super().place(row, item, time), row.get("rating_time")

    def log_probability(self, row, location):
        codes, (slope, thresholds) = (
            self.data.categories[self.data.items.index(row["item"])],
            self.as_rated(row),
        )
        if self.type_of(row["item"]) == "gpcm":
            logits = np.cumsum([0 * location, *(slope * (location - x) for x in thresholds)], 0)
            return log_softmax(logits, axis=0)[codes.index(row["score"])]
        law = stats.logistic if self.type_of(row["item"]) == "graded" else stats.norm
        k, cuts = codes.index(row["score"]), [-np.inf, *thresholds, np.inf]
        a, b = slope * (location - cuts[k]), slope * (location - cuts[k + 1])
        big, small = np.where(b > 0, [law.logsf(b), law.logsf(a)], [law.logcdf(a), law.logcdf(b)])
        return big + np.log1p(-np.exp(small - big))

    def curve(self, n):
        """Each term of the growth curve at person n's occasions."""
        data, growth = self.data, getattr(self.spec, "growth", 1)
        time = data.time_values if data.ages is None else data.ages[n]
        if isinstance(growth, int):
            first = data.time_values[0] if data.ages is None else data.ages.min()
            return {term: (time - first) ** q for q, term in enumerate(naive.TERMS[: growth + 1])}
        knots = np.array(growth.knots)

        def powers(x):
            """A truncated power basis (Hastie, Tibshirani and Friedman 2009, section 5.2)."""
            cut = [np.maximum(x - knot, 0) ** growth.degree for knot in knots]
            d = [
                (own - cut[-1]) / (knots[-1] - knot)
                for own, knot in zip(cut[:-1], knots, strict=False)
            ]
            bends = cut[1:-1] if growth.degree == 1 else [own - d[-1] for own in d[:-1]]
            return np.column_stack([x**0, x, *bends])

        peaks = powers(time) @ np.linalg.inv(powers(knots))
        return {"intercept": time**0} | {
            f"spline[{k:g}]": x for k, x in zip(knots[1:], peaks.T[1:], strict=True)
        }

    def offset(self, row):
        curve = self.curve(list(self.data.persons.person).index(row["person"]))
        t = self.times.index(row["time"])
        trend = sum(
            self.get("trend", 0.0, item=row["item"], term=term) * x[t] for term, x in curve.items()
        )
        return super().offset(row) + trend

    def covariate(self, name, n):
        """At each occasion, less its mean."""
        data = self.data
        if name in data.covariates:
            return np.full(data.n_times, data.covariates[name][n] - data.covariates[name].mean())
        table = data.varying[name].to_numpy().reshape(data.seen.shape)
        return table[n] - table.mean()

    def normal(self, n):
        spec, cells = self.spec, [(t, k) for t in range(len(self.times)) for k in self.traits]
        group = self.data.covariates[spec.group][n] if spec.group else None
        growing, curve = spec.family == "gmfml", self.curve(n)

        def mean(t, k):
            total = 0.0
            if spec.constant:
                total += (
                    self.get("constant", term=spec.constant, trait=k)
                    * self.covariate(spec.constant, n)[t]
                )
            x = self.covariate(spec.regression, n)[t] if spec.regression else 0
            if not growing:
                labels = {"time": self.times[t], "trait": k}
                slope = self.get("regression", 0.0, term=spec.regression, **labels)
                return total + self.get("mean", 0.0, group=group, **labels) + slope * x
            for term, own in curve.items():
                slope = self.get("regression", 0.0, term=f"{term}:{spec.regression}", trait=k)
                total += (self.get("growth", group=group, term=term, trait=k) + slope * x) * own[t]
            return total

        covariance = self.of_curves(n, cells) if growing else self.of_waves(group, cells)
        return np.array([mean(*cell) for cell in cells]), covariance

    def of_waves(self, group, cells):
        own, size, count = group if self.spec.group_sd else None, len(cells), len(self.traits)
        sd = [self.get("sd", 1.0, time=self.times[t], group=own, trait=k) for t, k in cells]
        matrix = np.eye(size)
        for a, (t, k) in enumerate(cells):
            before = slice(count * (t - 1), count * t)
            for b, (s, j) in reversed(list(enumerate(cells[:a]))):
                if self.spec.correlation == "markov" and t - s > 1:
                    value = matrix[a, before] @ np.linalg.solve(
                        matrix[before, before], matrix[before, b]
                    )
                else:
                    value = self.get(
                        "correlation",
                        time=self.times[t],
                        given=self.times[s],
                        trait=k,
                        given_trait=j,
                    )
                matrix[a, b] = matrix[b, a] = value
        return matrix * np.outer(sd, sd)

    def of_curves(self, n, cells):
        curve, several = self.curve(n), len(self.traits) > 1
        named = self.spec.random_effects or ()
        terms = [(k, q) for k in self.traits for q in curve if q.split("[")[0] in named]

        def correlation(a, b, order):
            a, b = sorted((a, b), key=order.index)
            term = "innovation" if a[1] is None else f"{a[1]}:{b[1]}"
            return (
                1
                if a == b
                else self.get("random_correlation", trait=a[0], given_trait=b[0], term=term)
            )

        tau = np.array([[correlation(a, b, terms) for b in terms] for a in terms]).reshape(
            len(terms), len(terms)
        )
        loading = np.array(
            [
                [(k == j) * curve[q][t] * self.get("random_sd", term=q, trait=j) for j, q in terms]
                for t, k in cells
            ]
        )
        covariance = loading @ tau @ loading.T
        if not self.spec.residual:
            return covariance
        # AR(1), as weights of the innovations.
        weights, each = np.zeros((len(cells), len(cells))), [(k, None) for k in self.traits]
        for a, (t, k) in enumerate(cells):
            phi = self.get("ar", 0.0, term="lag1", trait=k)
            for s in range(t + 1):
                weights[a, cells.index((s, k))] = (
                    self.get("sd", trait=k) * phi ** (t - s) * (1 - phi**2 * (s > 0)) ** 0.5
                )
        across = [[correlation(a, b, each) for b in each] for a in each] if several else [[1]]
        return covariance + weights @ np.kron(np.eye(len(self.times)), across) @ weights.T

    def cell(self, row):
        return self.times.index(row["time"]) * len(self.traits) + self.traits.index(
            self.trait_of(row["item"])
        )

    def with_floor(self, n, log_likelihood):
        if not self.spec.floor_class:
            return log_likelihood
        group = self.data.covariates[self.spec.group][n] if self.spec.group else None
        share = self.get("floor_share", group=group)
        lowest = all(row["score"] == 0 for rating in self.ratings(n) for row in rating)
        return logsumexp([log_likelihood, 0], b=[1 - share, share * lowest])
