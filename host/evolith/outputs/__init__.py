"""Protection of the user's files: a command replaces only Evolith's earlier output of the same kind."""

from evolith.outputs.kinds import OutputKind
from evolith.outputs.validation import Recognizer, validate_output_path, validate_output_paths

__all__ = ["OutputKind", "Recognizer", "validate_output_path", "validate_output_paths"]
