# Each target first sets up what it needs, in the ignored directories .venv and .tools.
PYTHON ?= python3.15
CLAUDE_CODE := @anthropic-ai/claude-code@2.1.358
CODEX := @openai/codex@0.177.4
OTHER_CLIENTS := opencode-ai@1.19.5 @google/gemini-cli@0.72.0 @github/copilot@1.0.102
# The oldest supported versions, and the last Claude Code that does not tell hooks the caller's model.
OLD_CLIENTS := claude-2.1.250 claude-2.1.341 codex-0.147.0
LINTERS := prettier@3.10.3 markdownlint-cli@0.50.1 markdownlint-cli2@0.25.0
PEERS := @intellectronica/ruler@0.3.44 ccusage@20.0.24
HERMES := hermes-agent==0.19.0
PIP := .venv/bin/pip --quiet --disable-pip-version-check
WINDOWS_PIP := .venv/bin/uv pip install --quiet --target .tools/windows/Lib/site-packages \
  --python-platform x86_64-pc-windows-msvc

.PHONY: demo quick test test-windows lint tools generated bench

demo: .venv/.installed
	test -d demo || .venv/bin/maestro init demo --yes --name shop
	cd demo && ../.venv/bin/maestro regen && ../.venv/bin/maestro explain --role lint-fixer --path infra/main.tf

quick: .venv/.dev
	tests/offline .venv/bin/pytest -q -n auto -m quick $(ARGS)

test: tools
	tests/offline .venv/bin/pytest -n auto --dist loadgroup $(ARGS)

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

generated: .venv/.dev
	cd example-project && ../.venv/bin/maestro regen
	PYTHONPATH=tests .venv/bin/python -m harness.manual

# maestro is measured as users install it, and not as an editable checkout.
bench: .venv/.dev
	npm install --silent --prefix .tools/peers --save-exact $(PEERS)
	.venv/bin/uv venv --quiet --clear --python .venv/bin/python .tools/bench
	.venv/bin/uv pip install --quiet --python .tools/bench --compile-bytecode --reinstall -c constraints.txt .
	.tools/bench/bin/python benchmarks/speed.py $(ARGS)
	$(if $(ARGS),,.tools/bench/bin/python benchmarks/fleet.py)

tools: .venv/.dev .tools/wheels/.installed .tools/clients/.installed .tools/hermes/.installed .tools/python3.9
tools: $(OLD_CLIENTS:%=.tools/%/.installed) .tools/linters/.installed .tools/actionlint/bin/actionlint

.venv/.installed: pyproject.toml constraints.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(PIP) install -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.installed
	$(PIP) install -c constraints.txt -e '.[dev]'
	touch $@

# The tests have no network, and some of them install maestro.
.tools/wheels/.installed: .venv/.installed
	$(PIP) wheel -c constraints.txt -w .tools/wheels . hatchling pip
	rm .tools/wheels/maestro_gen-*
	touch $@

.tools/clients/.installed: Makefile
	@if command -v npm >/dev/null; then \
	  npm install --silent --prefix .tools/clients --save-exact $(CLAUDE_CODE) $(CODEX) $(OTHER_CLIENTS) && touch $@; \
	else echo "npm is not installed, so the tests that drive the real clients will skip."; fi

.tools/linters/.installed: Makefile
	@if command -v npm >/dev/null; then npm install --silent --prefix .tools/linters --save-exact $(LINTERS) && touch $@; fi

.tools/actionlint/bin/actionlint:
	@if command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/actionlint" --channel conda-forge actionlint; \
	else echo "micromamba is not installed, so the test of the manual's workflows will skip."; fi

.tools/claude-%/.installed:
	@if command -v npm >/dev/null; then \
	  npm install --silent --prefix $(@D) --save-exact @anthropic-ai/claude-code@$* && touch $@; fi

.tools/codex-%/.installed:
	@if command -v npm >/dev/null; then npm install --silent --prefix $(@D) --save-exact @openai/codex@$* && touch $@; fi

.tools/hermes/.installed: Makefile .tools/python3.13 | .venv/.dev
	.venv/bin/uv venv --quiet --clear --python .tools/python3.13 .tools/hermes
	.venv/bin/uv pip install --quiet --compile-bytecode --python .tools/hermes $(HERMES)
	touch $@

# 3.9 is the oldest Python that runs the guard, and 3.13 the newest that runs Hermes.
# An interpreter on PATH or in pyenv is used if there is one. Otherwise micromamba, or else uv, installs it.
.tools/python3.9 .tools/python3.13: .tools/python%: | .venv/.dev
	@mkdir -p .tools; for python in python$* $$HOME/.pyenv/versions/$*.*/bin/python; do \
	  executable=$$($$python -c 'import sys; print(sys.executable)' 2>/dev/null) && exec ln -sf "$$executable" $@; \
	done; \
	if command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/conda-$*" --channel conda-forge python=$* && \
	  ln -sf "$(CURDIR)/.tools/conda-$*/bin/python" $@; \
	else \
	  .venv/bin/uv python install --quiet --no-bin --install-dir .tools/uv-$* $* && \
	  set -- "$(CURDIR)"/.tools/uv-$*/cpython-$*.*/bin/python$* && ln -sf "$$1" $@; \
	fi

# Windows CPython under Wine, and PowerShell for Linux. It needs micromamba and the Debian packages in .ci/run.
# Debian's Wine has no preloader, so where addresses are random a process now and then fails to start.
# conda-forge has no Python 3.15 for Windows yet, so this copy of maestro runs on 3.14, with its lazy imports made eager.
test-windows: .venv/.dev .tools/pwsh/bin/pwsh .tools/windows/.installed
	$(WINDOWS_PIP) --no-deps --reinstall .
	find .tools/windows/Lib/site-packages/maestro_gen -name '*.py' -exec sed -i 's/^lazy //' {} +
	tests/offline $$(setarch -R echo setarch -R) .venv/bin/pytest tests/windows/test_*.py $(ARGS)

.tools/pwsh/bin/pwsh:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/pwsh" --channel conda-forge powershell

.tools/windows/python.exe:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/windows" --platform win-64 --channel conda-forge python=3.14

# Wine 8 crashes in WMI queries and in CopyFile2. The standard library works without either.
.tools/windows/.installed: .tools/windows/python.exe Makefile pyproject.toml constraints.txt $(wildcard tests/windows/*.c) | .venv/.dev
	$(WINDOWS_PIP) --python-version 3.14 -c constraints.txt -r pyproject.toml
	rm -f .tools/windows/DLLs/_wmi.pyd
	echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' > .tools/windows/Lib/site-packages/wine.pth
	x86_64-w64-mingw32-gcc -shared -o .tools/windows/bcryptprimitives.dll tests/windows/random.c -ladvapi32
	x86_64-w64-mingw32-gcc -municode -o .tools/windows/git.exe tests/windows/git.c -lws2_32
	touch $@
