"""The CMake files that accompany exported C."""

import os
from pathlib import Path

from evolith_firmware.codegen.export import TEMPLATES


def generate_cmake_files(name: str, directory: Path) -> dict[str, str]:
    """Return the CMake file of the model `name`, and a CMakeLists.txt if `directory` has none."""
    files = {f"{name}.evolith.cmake": TEMPLATES.get_template("model.cmake.j2").render(name=name)}
    if not os.path.lexists(directory / "CMakeLists.txt"):
        files["CMakeLists.txt"] = TEMPLATES.get_template("CMakeLists.txt.j2").render()
    return files
