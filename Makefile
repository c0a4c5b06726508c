PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# PROGRAM=DEBIAN_PACKAGE or /FILE=DEBIAN_PACKAGE
DEMO_TOOLS := iverilog=iverilog
TEST_TOOLS := $(DEMO_TOOLS) qemu-system-arm=qemu-system-arm gcc=gcc g++=g++ git=git verilator=verilator \
	arm-none-eabi-gcc=gcc-arm-none-eabi clang=clang avr-gcc=gcc-avr avr-man=avr-libc \
	cmake=cmake chromium=chromium arduino-builder=arduino-builder /usr/share/arduino/hardware/arduino/avr=arduino-core-avr \
	/usr/include/simavr/sim_avr.h=libsimavr-dev /usr/include/libelf.h=libelf-dev

# These need no simulator, cluster or long search.
FAST_TESTS := $(addprefix tests/,data model modular subnets cli/test_options.py link/test_client.py \
	api/test_series.py api/test_units.py outputs/test_exported_sources.py papers/test_genetic.py papers/test_trainers.py \
	firmware/test_c_units.py firmware/test_c_symbols.py hdl/test_core.py test_imports.py test_model_kind.py)

.PHONY: demo test test-fast lint lock

demo: $(READY)
	@# The demo runs without Icarus too, and then names the step that it left out.
	-@scripts/system-packages.sh $(DEMO_TOOLS)
	$(BIN)/evolith demo -o build/demo

test: $(READY)
	@scripts/system-packages.sh $(TEST_TOOLS)
	@# The tests start hundreds of Pythons, and each would compile the source again without bytecode.
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist worksteal

test-fast: $(READY)
	@scripts/system-packages.sh gcc=gcc g++=g++ clang=clang avr-gcc=gcc-avr avr-man=avr-libc
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist worksteal $(FAST_TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(READY)
	$(BIN)/uv pip compile --quiet --universal --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock .python-version
	@# Debian's own Python has venv in a separate package.
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || scripts/system-packages.sh python3-venv=python3-venv
	@# Any Python can install uv, which then finds or fetches the one in .python-version.
	$(PYTHON) -m venv --clear build/uv
	build/uv/bin/python -m pip install --quiet uv
	build/uv/bin/uv venv --clear .venv
	build/uv/bin/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e .
	@# cocotb embeds Python, and Debian has that library in a separate package too.
	-@$(BIN)/python -m find_libpython >/dev/null 2>&1 || scripts/system-packages.sh libpython=libpython3-dev
	touch $@
