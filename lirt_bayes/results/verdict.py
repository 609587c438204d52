"""Whether a fit can be trusted, in plain words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """`problems` is empty for a converged fit. `evidence` says what was checked."""

    evidence: str
    problems: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.converged:
            return f"Converged. {self.evidence}"
        return " ".join(["NOT CONVERGED: do not report these numbers.", *self.problems])
