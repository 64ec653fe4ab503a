PYTHON ?= python3
OLD_PYTHON ?= python3.9

.PHONY: demo test caffe2-tests lint docs protos gpu-report

demo: .venv-examples/ready
	.venv-examples/bin/python examples/mnist.py $(ARGS)

# Hundreds of tests start Python anew, and without bytecode each would compile the package again.
test: .venv-test/ready
	PYTHONDONTWRITEBYTECODE= .venv-test/bin/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

caffe2-tests: .venv-test/ready .venv-caffe2/ready
	CAFFE2_PYTHON=$(CURDIR)/.venv-caffe2/bin/python .venv-test/bin/python -m pytest -m caffe2 $(ARGS)

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict blobgraph
	.venv-lint/bin/lint-imports

docs: .venv-all/ready
	.venv-all/bin/python docs/make_api.py
	.venv-all/bin/python -m docs.make_operators
	.venv-all/bin/python docs/make_stubs.py
	.venv-all/bin/python docs/make_picture.py

# It installs nothing, so that it also runs on a machine without a network.
gpu-report:
	$(PYTHON) -m benchmarks.gpu_report $(ARGS)

# The generator is that of the oldest protobuf we support, since newer ones read older code.
protos:
	$(PYTHON) -m venv .venv-protos
	.venv-protos/bin/python -m pip install --quiet grpcio-tools==1.60.1 'setuptools<80'
	.venv-protos/bin/python -m grpc_tools.protoc -Iblobgraph/proto=protos \
		--python_out=. --pyi_out=. $(patsubst protos/%,blobgraph/proto/%,$(wildcard protos/*.proto))

# Caffe2's last release is part of torch 1.10.2.
.venv-caffe2/ready:
	@$(OLD_PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 8), (3, 9)])' || \
		{ echo 'Caffe2 needs Python 3.8 or 3.9. Name one with OLD_PYTHON=PATH.'; exit 1; }
	$(OLD_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile \
		torch==1.10.2 numpy==1.19.5 protobuf==3.19.6 future six networkx
	touch $@

# An environment for each extra, with this checkout installed in it.
.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
