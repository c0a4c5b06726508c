import errno
import json
import os
import subprocess
import sys

import pytest

import evolith
from evolith.errors import InputError
from support.random_models import MODEL_KINDS, generate_random_model


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_save_and_load_round_trip_after_reformatting(kind, tmp_path):
    path, model = tmp_path / "m.json", generate_random_model(1, kind)
    model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    assert evolith.load(path) == model


def test_round_trip_preserves_genome_and_pareto_front(table_model, tmp_path):
    table_model.save(tmp_path / "m.json")
    assert evolith.load(tmp_path / "m.json") == table_model


def get_first_row(file):
    return next(stage for stage in file["model"]["program"]["stages"] if stage["kind"] == "sum")["rows"][0]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda file: file.update(version=99, model=None), "version 99.*upgrade"),
        (lambda file: file.update(version="one"), "version"),
        (lambda file: file.update(version=1, model=[]), "structure of format version 1"),
        (lambda file: file.update(format="other"), "not an Evolith model"),
        (lambda file: file["model"].pop("program"), "missing required field `program`"),
        (lambda file: get_first_row(file).update(bias=get_first_row(file)["bias"] + 1), "hash"),
        (lambda file: get_first_row(file).update(shift=-1), "shift"),
        (lambda file: file["model"]["inputs"][0].update(scale=3.0), "scale"),
        (lambda file: file["model"]["vectors"][1][1][0].append(1), "stored vectors"),
        (lambda file: file["model"]["vectors"][1][0][1].append(1), "stored vector"),
    ],
)
def test_load_reports_corrupted_field(corrupt, message, tmp_path):
    path = tmp_path / "m.json"
    generate_random_model(1).save(path)
    file = json.loads(path.read_text())
    corrupt(file)
    path.write_text(json.dumps(file))
    with pytest.raises(InputError, match=message):
        evolith.load(path)


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"\xff\xfe", b'{"format": "evolith-model", "vers', b'{"a":' + b"[" * 100_000],
    ids=len,
)
def test_load_rejects_non_model_content(content, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(InputError, match="damaged or is not"):
        evolith.load(tmp_path / "m.json")


def test_save_preserves_existing_file_when_disk_is_full(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    generate_random_model(1).save(tmp_path / "m.json")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*m\.json"):
        generate_random_model(2).save(tmp_path / "m.json")
    assert evolith.load(tmp_path / "m.json") == generate_random_model(1)
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]


@pytest.mark.parametrize(
    "fault",
    [
        "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)",
        # The operating system then truncates the write, as a full disk does.
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))",
    ],
)
def test_interrupted_save_preserves_existing_file(fault, tmp_path):
    generate_random_model(1).save(tmp_path / "old.json")
    generate_random_model(2).save(tmp_path / "new.json")
    script = (
        f"import os, resource, signal, evolith; m = evolith.load('new.json'); {fault}; m.save('old.json')"
    )
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == -9 or "File too large: 'old.json'" in process.stderr
    assert evolith.load(tmp_path / "old.json") == generate_random_model(1)
