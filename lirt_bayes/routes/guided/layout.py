"""Persons laid out for the guided kernels: which tape each takes, and where its values lie."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from lirt_bayes.backend.arrays import floats, indices
from lirt_bayes.backend.tape import LANES, ZERO, Assembler, Lanes
from lirt_bayes.backend.tape_compiled import Program
from lirt_bayes.data.limits import require_within
from lirt_bayes.data.responses import distinct_rows
from lirt_bayes.items.inputs_compiled import Answers
from lirt_bayes.machine import keep_freed_memory
from lirt_bayes.model.design import Design
from lirt_bayes.model.linear import distinct_sets, starts
from lirt_bayes.model.measurement.bank import Bank
from lirt_bayes.routes.guided.gaussian import (
    Latent,
    PersonTape,
    Shape,
    TermShape,
    person_tape,
    prior_tape,
)
from lirt_bayes.routes.guided.kernel.parts import Places

_HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Share:
    """A run of persons, with their responses and parts."""

    persons: slice
    responses: slice
    parts: slice

    @classmethod
    def of(cls, design: Design, start: int = 0, stop: int | None = None) -> Share:
        data, ends = design.data, [start, design.data.n_persons if stop is None else stop]
        owners = data.person, design.parts.place // design.trait.positions
        return cls(slice(*ends), *(slice(*np.searchsorted(owner, ends)) for owner in owners))


@dataclass(frozen=True)
class Laid:
    """A share, ready for the kernels but for its sites.

    By raw variable, `owner` is its person and `rank` how early it is placed. `trait_at` and
    `deviation_at` are the addresses of the traits, and of the part's deviation if a tape has it.
    """

    share: Share
    program: Program
    places: Places
    answers: Answers
    owner: np.ndarray
    rank: np.ndarray
    trait_at: np.ndarray
    deviation_at: np.ndarray


def response_order(bank: Bank, responses: slice | np.ndarray = slice(None)) -> np.ndarray:
    """The responses by version and score."""
    answer = _answer(bank, responses)
    return np.argsort(answer.astype(np.min_scalar_type(answer.max(initial=0))), kind="stable")


def sorted_answers(design: Design, share: Share) -> Answers:
    own = share.responses
    return answers_at(design.bank, design.parts.of_response[own] - share.parts.start, own)


def answers_at(bank: Bank, part: np.ndarray, own: slice | np.ndarray = slice(None)) -> Answers:
    """Some responses, each with the number of its location."""
    counts = np.bincount(_answer(bank, own), minlength=len(bank.counts))
    version = np.repeat(np.arange(len(bank.max_score)), np.diff(bank.curve_start))
    return Answers(
        kind=indices(bank.kind),
        threshold_start=indices(bank.threshold_start),
        answer_version=indices(version),
        answer_score=indices(np.arange(len(version)) - bank.curve_start[version]),
        answer_start=indices(starts(counts)),
        response_part=indices(part[response_order(bank, own)]),
    )


def _answer(bank: Bank, own: slice | np.ndarray) -> np.ndarray:
    return starts(bank.max_score + 1)[bank.of_response[own]] + bank.data.score[own]


def lay_out(design: Design, share: Share) -> Laid:
    keep_freed_memory()
    return _Layout(design, share).laid()


class _Layout:
    """Persons and parts are counted from the share's first.

    Where ratings are whole, their deviations are no part of a tape: the kernel has a quicker way.
    """

    def __init__(self, design: Design, share: Share) -> None:
        self.design, self.share, covariance = design, share, design.covariance
        self.size = share.persons.stop - share.persons.start
        # With several traits, a "time" here is a position: one trait at one occasion.
        self.person, self.time = np.divmod(design.parts.place[share.parts], design.trait.positions)
        self.person -= share.persons.start
        # The memory starts with 0 and 1, the state's arrays in the kernels' order, and loadings.
        sizes = {
            "mean": np.prod(design.means.basis.shape[:2]),
            "sd": covariance.sd.size,
            "residual": covariance.partial.size,
            "random_sd": len(covariance.random_labels),
            "coefficient": len(covariance.maps.random_partial.offset),
            "term_sd": len(design.terms.sd_labels),
            "spread": len(design.raters.of_condition),
            "loading": covariance.loading.size,
        }
        *first, reserved = 2 + starts(np.array(list(sizes.values())))
        self.start, self.assembler = dict(zip(sizes, first, strict=True)), Assembler(reserved)

        terms = self._terms()
        shapes = tuple(shape for shape, _, _ in terms)
        self.shape = Shape(
            times=design.trait.positions,
            traits=design.trait.count,
            chains=covariance.chains,
            lags=covariance.lags,
            coefficients=covariance.terms,
            terms=shapes,
        )
        self.number = [self._numbered(level, shape.lasts) for shape, level, _ in terms]
        self.term_sd = [address for _, _, address in terms]

    def laid(self) -> Laid:
        design, share, times = self.design, self.share, self.shape.times
        node, example = distinct_rows(self.time, *(number + 1 for number in self.number))
        nodes = list(map(tuple, np.array([self.time, *self.number])[:, example].T.tolist()))
        by_part = np.full((4, len(node)), ZERO)
        trait_at, density_at = np.empty((self.size, times), int), np.empty(self.size, int)
        raws, _ = [], self._priors
        for used, persons in self._batches(node, len(nodes)).items():
            own = person_tape(self.shape, tuple(nodes[i] for i in used))
            lane, parts = self._parts_of(persons)
            place = np.searchsorted(used, node[parts])
            sds = self._term_sds(own, [nodes[i] for i in used], len(persons), lane, parts, place)
            lanes = self.assembler.add(own.tape, len(persons), partial(self._source, persons, sds))
            self._require_room()
            slots = [own.pull, own.info, own.location]
            by_part[:3, parts] = lanes.address(np.array(slots, int).reshape(3, -1)[:, place], lane)
            if design.raters.random and not design.parts.are_ratings:
                last = len(self.number) - 1
                effects = [
                    own.effect[self.shape.latent(last, nodes[i][0], nodes[i][-1])] for i in used
                ]
                by_part[3, parts] = lanes.address(np.array(effects, int)[place], lane)
            trait_at[persons] = lanes.address(np.array(own.trait)[:, None]).T
            density_at[persons] = lanes.address(own.log_density)
            raws.append(_raws(own, lanes, persons, sds))
        raw_at, owner, rank = np.hstack(raws)
        if design.raters.random and design.parts.are_ratings:
            after = np.arange(len(node)) - np.searchsorted(self.person, self.person)
            rank = np.append(rank, np.bincount(owner, minlength=self.size)[self.person] + after)
            owner = np.append(owner, self.person)
        places = Places(
            loading=floats(design.covariance.loading),
            person=indices(self.person),
            condition=indices(design.parts.condition[share.parts]),
            rater_condition=indices(design.raters.condition[design.parts.rating[share.parts]]),
            site=indices([]),
            scale=np.zeros(0),
            more_pull=np.zeros(0),
            more_info=np.zeros(0),
            pull_at=indices(by_part[0]),
            info_at=indices(by_part[1]),
            location_at=indices(by_part[2]),
            raw_at=indices(raw_at),
            density_at=indices(density_at),
            constant=floats(-_HALF_LOG_2PI * np.bincount(owner, minlength=self.size)),
            floor_code=indices(design.floor.code[share.persons]),
            weight=np.ones(self.size),
        )
        program, answers = self.assembler.program(), sorted_answers(design, share)
        return Laid(share, program, places, answers, owner, rank, trait_at.ravel(), by_part[3])

    def _terms(self) -> list[tuple[TermShape, np.ndarray, np.ndarray]]:
        """Each term's shape, and by part its level and the address of its SD."""
        design, found = self.design, []
        for own in design.terms.personal:
            level = own.level[design.parts.first[self.share.parts]]
            address = self.start["term_sd"] + own.sd[level]
            found.append((TermShape(own.lasts, own.in_trait), level, address))
        if design.raters.random and not design.parts.are_ratings:
            rating = design.parts.rating[self.share.parts]
            address = self.start["spread"] + design.raters.condition[rating]
            found.append((TermShape(False, False), rating, address))
        return found

    def _numbered(self, level: np.ndarray, lasts: bool) -> np.ndarray:
        """Levels counted within a person, or within a visit, so that persons look alike."""
        present, number = level >= 0, np.full(len(level), -1)
        visit = self.design.parts.visit[self.share.parts]
        within = (self.person if lasts else visit)[present]
        own, example = distinct_rows(within, level[present])
        number[present] = own - np.searchsorted(within[example], within)
        return number

    def _batches(self, node: np.ndarray, nodes: int) -> dict[tuple[int, ...], np.ndarray]:
        """The persons of each tape, by its nodes. Similar persons share the union of theirs."""
        if not self.number or not len(node):
            return {tuple(range(nodes)): np.arange(self.size)}
        first = distinct_rows(self.person, node)[1]
        counts = np.bincount(self.person[first], minlength=self.size)
        order = np.lexsort((distinct_sets(node[first], counts)[0], counts))
        found = defaultdict(list)
        for persons in np.split(order, range(LANES, self.size, LANES)):
            found[tuple(np.unique(node[self._parts_of(persons)[1]]).tolist())].append(persons)
        return {used: np.concatenate(persons) for used, persons in found.items()}

    def _parts_of(self, persons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For all their parts: whose each is among them, and its number."""
        start, size = (
            self._part_start[persons],
            np.diff(self._part_start[[persons, persons + 1]], axis=0)[0],
        )
        lane = np.repeat(np.arange(len(persons)), size)
        return lane, np.arange(len(lane)) + (start - starts(size)[:-1])[lane]

    @cached_property
    def _part_start(self) -> np.ndarray:
        return np.searchsorted(self.person, np.arange(self.size + 1))

    def _term_sds(
        self,
        own: PersonTape,
        nodes: list[tuple[int, ...]],
        count: int,
        lane: np.ndarray,
        parts: np.ndarray,
        place: np.ndarray,
    ) -> dict[Latent, np.ndarray]:
        """The address of each effect's SD by lane. It is ZERO for a person without the effect."""
        rows = {latent: i for i, latent in enumerate(own.raw) if isinstance(latent[0], int)}
        table = np.full((len(own.raw) + 1, count), ZERO)
        for k, address in enumerate(self.term_sd):
            row = [rows.get(self.shape.latent(k, node[0], node[k + 1]), -1) for node in nodes]
            table[np.array(row, int)[place], lane] = address[parts]
        return {latent: table[i] for latent, i in rows.items()}

    @cached_property
    def _priors(self) -> tuple[Lanes, np.ndarray]:
        """The lanes of the covariance groups, and each person's."""
        covariance = self.design.covariance
        groups, lane = np.unique(covariance.group[self.share.persons], return_inverse=True)

        def source(key: str, name: str, t: int, k: int) -> np.ndarray:
            if name == "residual":
                return self.start[name] + (groups * self.shape.times + t) * covariance.lags + k
            terms, chains = covariance.terms, covariance.chains
            if name == "innovation":
                return 0 * groups + self.start["term_sd"] - (chains - t) * chains + k
            return self.start[name] + (covariance.random_set[groups] * terms + t) * terms + k

        return self.assembler.add(prior_tape(self.shape).tape, len(groups), source), lane

    def _source(
        self, persons: np.ndarray, sds: dict[Latent, np.ndarray], name: str, *index: Any
    ) -> np.ndarray:
        """The addresses of what a person's tape reads."""
        design, prior, (lanes, lane) = self.design, prior_tape(self.shape), self._priors
        if name == "term_sd":
            return sds[index[0]]
        if name in ("precision", "log_root"):
            return lanes.address(
                prior.precision[index[0]] if index else prior.log_root, lane[persons]
            )
        covariance, persons = design.covariance, persons + self.share.persons.start
        group = covariance.group[persons]
        if name == "random_sd":
            return self.start[name] + covariance.random_set[group] * covariance.terms + index[0]
        row = design.means.population[persons] if name == "mean" else group
        place = row * self.shape.times + index[0]
        return self.start[name] + (place * covariance.terms + index[1] if index[1:] else place)

    def _require_room(self) -> None:
        require_within(
            "numbers in its guide",
            self.assembler.size,
            "The model",
            "Too many of a person's random effects are linked. Drop a term, or use fewer persons.",
        )


def _raws(
    own: PersonTape, lanes: Lanes, persons: np.ndarray, sds: dict[Latent, np.ndarray]
) -> np.ndarray:
    """Rows of address, owner and rank, for the variables that exist."""
    always = np.ones(len(persons), bool)
    exists = np.array([sds[latent] != ZERO if latent in sds else always for latent in own.raw])
    rank, lane = np.nonzero(exists)
    slots = np.array([*own.raw.values()])
    return np.array([lanes.address(slots[rank], lane), persons[lane], rank])
