# Every target sets up what it needs: .venv, from the pinned versions in pins/.
PYTHON ?= python3
MAMBA ?= micromamba
BIN := .venv/bin
UV := .tools/uv/bin/uv

# Two of TFX's dependencies have wheels only for glibc 2.39 and later. Before that, older ones stand in.
OLD_GLIBC := $(shell $(PYTHON) -c "import platform; name, version = platform.libc_ver(); \
	print('yes' * (name == 'glibc' and [*map(int, version.split('.')[:2])] < [2, 39]))")
PINS := $(if $(OLD_GLIBC),-c pins/old-glibc.txt --override overrides.txt,-c pins/standard.txt)

.PHONY: setup demo docs lint test test-slow test-s3 test-flink test-oldest test-newest test-pythons bench pins
setup: .venv/ready

demo: setup
	$(BIN)/sparsefx demo --out demo-out

docs: setup
	$(BIN)/python docs/build_site.py
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/docs/site"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: setup .tools/libtensorflow/ready
	$(BIN)/pytest -n 2 --dist loadfile -m slow

# The servers get a network that has loopback alone. Beam's Java services listen on every interface.
ISOLATED := unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' sh
test-s3: setup .tools/s3/ready .tools/gcs/ready
	$(ISOLATED) $(BIN)/pytest -m s3 -rP tests/end_to_end

test-flink: setup .tools/s3/ready .tools/flink/ready
	$(ISOLATED) $(BIN)/pytest -m flink tests/end_to_end

# A second environment, with each of our own dependencies at the lowest version that pyproject.toml allows.
test-oldest: .tools/oldest/ready
	.tools/oldest/bin/pytest -n 2 --dist loadfile

# An environment for each Python that pyproject.toml claims.
PYTHONS ?= 3.11 3.12 3.13
test-pythons: $(PYTHONS:%=.tools/python-%/ready)
	for version in $(PYTHONS); do .tools/python-$$version/bin/pytest -n 2 --dist loadfile || exit; done

# TFX pins scikit-learn, so the newest goes in front of it.
NEWEST := .tools/newest
test-newest: setup
	$(UV) pip install -q --python .venv --target $(NEWEST) --upgrade --no-deps scikit-learn narwhals
	PYTHONPATH="$(CURDIR)/$(NEWEST)" $(BIN)/pytest -n 2 -m "" \
		$(patsubst %,tests/components/export/test_%.py,estimators on_matrix random_pipelines scikit_learn)

bench: setup
	$(BIN)/python -m benchmarks.run $(ARGS)

COMPILE := $(UV) pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate
pins: $(UV)
	$(COMPILE) -o pins/standard.txt
	$(COMPILE) --override overrides.txt -o pins/old-glibc.txt

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install -q uv==0.13.15

# TFX calls pip, hence --seed. mypy finds the package through a link named sparsefx.
.venv/ready: pyproject.toml overrides.txt $(wildcard pins/*.txt) | $(UV)
	$(UV) venv -q --seed --allow-existing --python $(PYTHON) .venv
	$(UV) pip install -q --python .venv --compile-bytecode $(PINS) -e '.[tfx,serve,dev]'
	mkdir -p .venv/typing && ln -sfn ../.. .venv/typing/sparsefx
	touch $@

.tools/python-%/ready: pyproject.toml overrides.txt $(wildcard pins/*.txt) | $(UV)
	$(UV) venv -q --seed --allow-existing --python $* $(@D)
	$(UV) pip install -q --python $(@D) --compile-bytecode $(PINS) -e '.[tfx,serve,dev]'
	touch $@

.tools/oldest/ready: pyproject.toml overrides.txt | $(UV)
	$(UV) venv -q --seed --clear --python $(PYTHON) .tools/oldest
	$(UV) pip compile -q pyproject.toml --python .tools/oldest --resolution lowest-direct --no-deps -o $@.txt
	$(UV) pip install -q --python .tools/oldest --compile-bytecode -c $@.txt \
		$(if $(OLD_GLIBC),--override overrides.txt) -e '.[tfx,serve,dev]'
	touch $@

.tools/s3/ready:
	$(MAMBA) create -q -y -p "$(CURDIR)/.tools/s3" -c conda-forge --override-channels seaweedfs=4
	touch $@

.tools/libtensorflow/ready:
	$(MAMBA) create -q -y -p "$(CURDIR)/.tools/libtensorflow" -c conda-forge --override-channels 'libtensorflow=2.19.*=cpu*'
	touch $@

.tools/gcs/ready:
	GOBIN="$(CURDIR)/.tools/gcs" go install github.com/fsouza/fake-gcs-server@v1.56.1
	touch $@

.tools/flink/ready: tests/end_to_end/flink-pom.xml
	rm -rf .tools/flink
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/.tools/flink"
	touch $@
