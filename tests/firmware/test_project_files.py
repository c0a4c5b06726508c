import subprocess

import evolith
from evolith.files import write_tree

PROJECT = """cmake_minimum_required(VERSION 3.13)
project(app C)
add_subdirectory("my models")
add_executable(app main.c)
target_link_libraries(app PRIVATE evolith::flow evolith::test)
"""
MAIN = """#include "flow.h"
#include "test.h"
int main(void) { return flow_selftest() || test_selftest(); }
"""


def test_two_models_in_one_directory_link_into_one_program(table_model, counter, tmp_path):
    evolith.export(table_model, "c", tmp_path / "my models", name="flow")
    # CMake reserves the target name `test`.
    evolith.export(counter, "c", tmp_path / "my models", name="test")
    write_tree(tmp_path, {"CMakeLists.txt": PROJECT, "main.c": MAIN})
    for command in (["cmake", "-B", "out"], ["cmake", "--build", "out"], [tmp_path / "out/app"]):
        subprocess.run(command, cwd=tmp_path, check=True)


def test_export_preserves_existing_cmakelists(counter, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    written = evolith.export(counter, "c", tmp_path)
    assert {path.name for path in written} == {"model.h", "model.c", "model.evolith.cmake"}
    assert (tmp_path / "CMakeLists.txt").read_text() == "mine"
