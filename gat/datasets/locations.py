"""Finding the datasets' files, and fetching what is missing."""

import os
from pathlib import Path

from gat.errors import InputError
from gat.system.files import atomic
from gat.system.folders import data_folder

CONNECT_SECONDS, READ_SECONDS = 5, 30


def find(relative: str) -> Path | None:
    """A published file, in `GAT_DATA` or else in the data folder."""
    shared = os.environ.get("GAT_DATA")
    folders = [Path(shared).expanduser(), data_folder()] if shared else [data_folder()]
    return next((folder / relative for folder in folders if (folder / relative).is_file()), None)


def require(collection: str, relative: str, folder: str | Path | None, advice: str, flat: bool = False) -> Path:
    """A file that users fetch by hand. `folder` may hold the collection, or be it.

    With `flat` it may also hold the file without its subfolders, which is safe only where the name tells the set.
    """
    if folder:
        home = Path(folder).expanduser()
        places = [home / collection / relative, home / relative] + [home / Path(relative).name] * flat
        found = next(filter(Path.is_file, places), None)
    else:
        home, found = data_folder() / collection, find(f"{collection}/{relative}")
    if found is None:
        raise InputError(f"There is no {home / relative}. {advice}")
    return found


def download(url: str, relative: str, sha256: str | None, advice: str) -> Path:
    """Fetches one file into the data folder. `advice` tells the user how to do so by hand."""
    import pooch  # slow to import, and seldom needed

    target = data_folder() / relative
    pooch.get_logger().setLevel("WARNING")
    try:
        with atomic(target) as scratch:
            fetch = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, READ_SECONDS))
            pooch.retrieve(url, sha256, scratch.name, scratch.parent, downloader=fetch)
    except OSError as error:
        raise InputError(f"Could not download {url} ({type(error).__name__}). {advice}") from None
    except ValueError:
        raise InputError(f"{url} did not send the published file: its checksum differs. {advice}") from None
    return target
