# Makes an empty repository, which `move.sh` then fills.
mkdir home
git init -q --template= repo
mkdir -p repo/.git/info
printf '%s\n' __pycache__/ '*.py[co]' '*.egg-info/' .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ \
    .venv/ .coverage '.coverage.*' htmlcov/ node_modules/ .nyc_output/ .gradle/ .DS_Store '*.orig' '*.rej' \
    '/junit*.xml' nohup.out > repo/.git/info/exclude
