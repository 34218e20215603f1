from importlib.util import find_spec

# PyTorch is large, so the extra `test` leaves it out. `make test` installs it.
collect_ignore_glob = [] if find_spec("torch") else ["*.py"]
