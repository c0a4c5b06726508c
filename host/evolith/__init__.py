"""Evolve small modular networks and run them bit for bit on microcontrollers and FPGAs."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evolith.api.boards import boards
    from evolith.api.build import build
    from evolith.api.demo import demo
    from evolith.api.doctor import doctor
    from evolith.api.emulate import emulate
    from evolith.api.evolve import evolve
    from evolith.api.export import export
    from evolith.api.flash import flash
    from evolith.api.inspect import inspect
    from evolith.api.predict import predict
    from evolith.api.report import write_report
    from evolith.api.reproduce import reproduce
    from evolith.api.run import run
    from evolith.api.score import score
    from evolith.api.sim import sim
    from evolith.api.verify import verify
    from evolith.errors import EvolithError, InputError
    from evolith.model import Machine, Model, load

__all__ = [
    "EvolithError",
    "InputError",
    "Machine",
    "Model",
    "boards",
    "build",
    "demo",
    "doctor",
    "emulate",
    "evolve",
    "export",
    "flash",
    "inspect",
    "load",
    "predict",
    "reproduce",
    "run",
    "score",
    "sim",
    "verify",
    "write_report",
]

# Each name is imported when first used, so that a command loads only what it needs.
_PUBLIC_NAMES_BY_MODULE = {
    "api.boards": ("boards",),
    "api.build": ("build",),
    "api.demo": ("demo",),
    "api.doctor": ("doctor",),
    "api.emulate": ("emulate",),
    "api.evolve": ("evolve",),
    "api.export": ("export",),
    "api.flash": ("flash",),
    "api.inspect": ("inspect",),
    "api.predict": ("predict",),
    "api.report": ("write_report",),
    "api.reproduce": ("reproduce",),
    "api.run": ("run",),
    "api.score": ("score",),
    "api.sim": ("sim",),
    "api.verify": ("verify",),
    "errors": ("EvolithError", "InputError"),
    "model": ("Machine", "Model", "load"),
}


def __getattr__(name: str) -> object:
    for module_name, names in _PUBLIC_NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"evolith.{module_name}"), name)
    raise AttributeError(f"module 'evolith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
