"""The search's state on disk, from which an interrupted run resumes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from evolith.errors import InputError
from evolith.files import write_atomically
from evolith.modular.genome import from_json_data, to_json_data
from evolith.modular.problem import Problem
from evolith.modular.search import SearchState


def _compute_digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """The file that holds the state of one search."""

    path: Path
    fingerprint: str
    """A digest of the data and the options, so that a search never resumes from another's state."""

    @staticmethod
    def from_problem(path: Path, problem: Problem, options: object) -> Checkpoint:
        """Return the checkpoint at `path` for a search of `problem` with the JSON-serializable `options`."""
        features, series = problem.features, problem.dynamics if problem.dynamics.lags else None
        encoded_options = msgspec.json.encode([options, features.inputs, features.outputs, series])
        return Checkpoint(
            path,
            _compute_digest(
                encoded_options,
                features.standardized.tobytes(),
                problem.search_rows.tobytes(),
                problem.split.units.tobytes(),
            ),
        )

    def save(self, state: SearchState) -> None:
        """Write `state` atomically, after the fingerprint and a checksum."""
        payload = msgspec.json.encode(to_json_data(state))
        write_atomically(
            self.path, b"\n".join([self.fingerprint.encode(), _compute_digest(payload).encode(), payload])
        )

    def load(self) -> SearchState | None:
        """Return the saved state, or None if there is no file. Raise `InputError` if it is invalid."""
        if not self.path.exists():
            return None
        fingerprint, _, remainder = self.path.read_bytes().partition(b"\n")
        digest, _, payload = remainder.partition(b"\n")
        if digest != _compute_digest(payload).encode():
            raise InputError(f"{self.path} is damaged (checksum mismatch); run again without `resume`")
        if fingerprint != self.fingerprint.encode():
            raise InputError(
                f"{self.path} is from a search with other data or options; repeat those, or omit `resume`"
            )
        state: SearchState = from_json_data(msgspec.json.decode(payload), SearchState)
        return state
