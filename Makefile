PYTHON ?= python3

.PHONY: demo test lint docs protos gpu-report

demo: .venv-examples/ready
	.venv-examples/bin/python examples/mnist.py $(ARGS)

# Hundreds of tests start Python anew, and without bytecode each would compile the package again.
test: .venv-test/ready
	PYTHONDONTWRITEBYTECODE= .venv-test/bin/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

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

# An environment for each extra, with this checkout installed in it.
.PRECIOUS: .venv-%/ready
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
