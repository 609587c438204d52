"""The model that a Facets specification states."""

import re

import pandas as pd

from lirt_bayes.data.facets import Specification
from lirt_bayes.errors import listing
from lirt_bayes.guess.columns import Column, role_of
from lirt_bayes.guess.proposal import Keys, Proposal
from lirt_bayes.guess.scales import code_readings


def facets_proposal(table: pd.DataFrame, spec: Specification) -> Proposal:
    proposal = Proposal(model={"family": "gmfml", "discrimination": "common", "severity": "fixed"})
    roles = {n: role_of(facet.name) or role_of(facet.name[:-1]) for n, facet in spec.facets.items()}
    person = next(
        (n for n, role in roles.items() if role == "person"), (spec.numbers("nonc") or [1])[0]
    )
    others = [n for n in spec.facets if n != person]
    own_steps = {i + 1 for model in spec.models() for i, term in enumerate(model) if "#" in term}
    item = next(
        (n for n in others if roles[n] == "item"), min(own_steps & set(others), default=None)
    )
    rater = next((n for n in others if roles[n] == "rater"), None)
    proposal.data["person"] = spec.facets[person].name
    proposal.model["steps"] = (
        "item" if own_steps or len({m[-1] for m in spec.models()}) > 1 else "shared"
    )

    def reading(rater: int | None, item: int | None) -> Keys:
        keys: Keys = {"rater": spec.facets[rater].name} if rater else {}
        keys |= {"item": spec.facets[item].name, "score": "score"} if item else {"items": ["score"]}
        rest = [spec.facets[n].name for n in others if n not in (rater, item)]
        return keys | ({"facets": rest} if rest else {})

    open_ = [n for n in others if n not in (rater, item)]
    if item is None and len(open_) == 1:
        item = open_[0]
    if rater is None and len(others) > 1:
        pairs = [(r, i) for r in open_ for i in ([item] if item else open_) if r != i]
        readings = {
            f"{spec.facets[r].name} rates {spec.facets[i].name}": reading(r, i) for r, i in pairs
        }
        proposal.offer("facets", "Which facet has the raters, and which the items?", readings)
    else:
        proposal.data |= reading(rater, item)
    _add_codes(proposal, table, spec)
    _add_anchors(proposal, spec, rater)
    if own_steps - {item}:
        proposal.remarks.append("CHECK: Facets had steps by another facet. Here they are by item.")
    return proposal


def _add_codes(proposal: Proposal, table: pd.DataFrame, spec: Specification) -> None:
    """Facets takes a score above the model's highest as missing."""
    scales = [model[len(spec.facets)] for model in spec.models() if len(model) > len(spec.facets)]
    scales += [line.split(",")[1] for line in spec.statements.get("rati", []) if "," in line]
    tops = [int(m[1] or 1) for s in scales if (m := re.fullmatch(r"(?i)\s*(?:R(\d+)K?|D)\s*", s))]
    score = Column.read("score", table["score"])
    beyond = [v for v in score.values if isinstance(v, str) or v < 0 or v > max(tops, default=v)]
    proposal.offer("codes", *code_readings([score], beyond))


def _add_anchors(proposal: Proposal, spec: Specification, rater: int | None) -> None:
    for number, facet in spec.facets.items():
        anchors = {facet.names()[element]: value for element, value in facet.anchors.items()}
        if anchors and number == rater:
            sign = -1 if number in spec.numbers("posi") else 1
            proposal.model["known"] = {"severity": {name: sign * v for name, v in anchors.items()}}
        elif anchors:
            held = listing(f"{name} at {value:g}" for name, value in anchors.items())
            question = (
                f"The anchors of '{facet.name}' ({held}) have no counterpart here. An item can be "
                "held by adding its thresholds, which are its difficulty plus each step, to "
                "'known' under [model]."
            )
            proposal.offer(f"anchors_{number}", question, {"go_without": {}, "added_to_known": {}})
