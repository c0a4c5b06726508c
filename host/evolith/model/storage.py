"""Reading and full validation of a model file."""

from os import PathLike
from pathlib import Path

import msgspec

from evolith.errors import InputError, require
from evolith.model.interpreter import Operation
from evolith.model.migrations import VERSION, migrate_model
from evolith.model.model import Model
from evolith.model.schema import FORMAT, ModelFile

MAX_FILE_BYTES = 64 * 2**20
MAX_VECTORS = 1_024


class _Header(msgspec.Struct):
    format: object = None
    version: object = None


def load(path: str | PathLike[str]) -> Model:
    """Read the model file at `path`. Raise `InputError` if it is damaged or from a newer Evolith."""
    try:
        with Path(path).open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    require(len(text) <= MAX_FILE_BYTES, f"{path} is not a model: it is over {MAX_FILE_BYTES >> 20} MiB")
    try:
        header = msgspec.json.decode(text, type=_Header)
        require(header.format == FORMAT, f"its format must be {FORMAT!r}, got {header.format!r:.40}")
        is_newer = isinstance(header.version, int) and header.version > VERSION
        if not is_newer:
            return _decode_model(text, header.version)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not an Evolith model: {error}") from error
    raise InputError(
        f"{path} has format version {header.version}, which is newer than this Evolith reads "
        f"({VERSION}); upgrade Evolith"
    )


def _decode_model(text: bytes, version: object) -> Model:
    if type(version) is not int or version < 1:
        raise InputError(f"its version must be an integer from 1 to {VERSION}, got {version!r:.40}")
    if version < VERSION:
        document = msgspec.json.decode(text)
        migrate_model(document.get("model"), version)
        text = msgspec.json.encode(document)
    content = msgspec.json.decode(text, type=ModelFile)
    model = Model(**content.model.to_fields())
    require(
        content.hash == model.hash, f"its program has hash {model.hash}, but it states {content.hash!r:.40}"
    )
    _validate_vectors(model)
    # Version 1 stored training rows as the vectors of a table or a series.
    return model.with_synthetic_vectors() if version == 1 and not model.is_categorical else model


def _validate_vectors(model: Model) -> None:
    program = model.program
    shapes = {
        Operation.RESET: (0, program.input_range),
        Operation.STEP: (program.input_count, program.input_range),
        Operation.OBSERVE: (len(program.observed) or None, program.measurement_range),
    }
    require(
        len(model.vectors) <= MAX_VECTORS,
        f"it has over the limit of {MAX_VECTORS:,} stored vectors, got {len(model.vectors):,}",
    )
    requests = [vector.request for vector in model.vectors]
    for index, (operation, values) in enumerate(requests):
        value_count, value_range = shapes[operation]
        if len(values) != value_count or any(value_range.clamp(value) != value for value in values):
            expected = f"{value_count} values in {list(value_range)}"
            raise InputError(
                f"stored vector {index} does not fit the program: expected "
                f"{'no observe' if value_count is None else expected}, "
                f"got {len(values)} starting {values[:8]}"
            )
    for index, (stored, actual) in enumerate(
        zip(model.vectors, model.with_vectors(requests).vectors, strict=True)
    ):
        if stored != actual:
            raise InputError(
                f"its program fails its stored vectors: vector {index} expects {stored.reply!s:.120}, "
                f"got {actual.reply!s:.120}"
            )
