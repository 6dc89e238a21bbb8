import os

from bench.harness import Site


def stopped_site(folder, command, settings=()):
    """For commands on the data folder that `running_site` would use, while no server runs."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = {"PATH": os.environ["PATH"], "SKILLNOTE_DATA_DIR": str(folder / "data"), **dict(settings)}
    return Site(command, folder, environment, None)
