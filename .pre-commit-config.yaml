repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and the direction of imports
        entry: scripts/lint
        language: script
        pass_filenames: false
      - id: quick-tests
        name: the quick tests
        entry: scripts/test --quick
        language: script
        pass_filenames: false
        stages: [pre-push]
