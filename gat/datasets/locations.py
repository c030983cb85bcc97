"""Finding a dataset's file. Every reader goes by the one rule in `Source.locate`."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gat.errors import InputError
from gat.system.files import atomic
from gat.system.folders import data_folder

CONNECT_SECONDS, READ_SECONDS = 5, 30
MOST_LISTED = 8


@dataclasses.dataclass(frozen=True)
class Source:
    """Where the datasets of one family are kept, and where they come from.

    Attributes:
        subfolder: The family's place within `GAT_DATA` and the data folder.
        files: From a dataset's name to the names that its file or folder may have there. The first is downloaded.
        names: The datasets' names, or None if any word may be one. Letter case and "-" for "_" do not matter.
        marker: A pattern for a file by which a dataset's folder is recognised. Without one, no folder is a dataset.
        url: The address of the folder that publishes the files, or None if they must be fetched by hand.
        checksums: The SHA-256 of each download for which it is known, by the file's name.
        advice: A sentence for the user who lacks a file, such as how to get it by hand.
    """

    subfolder: str
    files: Callable[[str], Sequence[str]]
    names: Sequence[str] | None = None
    marker: str | None = None
    url: str | None = None
    checksums: Mapping[str, str] = dataclasses.field(default_factory=dict)
    advice: str = ""

    def locate(self, name: str | Path | None = None, folder: str | Path | None = None) -> Path:
        """Returns the file or folder of the dataset with this name or path.

        A path that exists wins. A name is looked for in `folder` alone, if that is given. Otherwise it is looked for
        in `GAT_DATA`, then in the data folder, and else downloaded. A family of one dataset needs no name, and takes
        the folder that holds its file as well as the file.
        """
        if self.names and len(self.names) == 1 and (name is None or Path(name).expanduser().is_dir()):
            return self.published(self.names[0], name)
        path, known = Path(name or "").expanduser(), self._known_name(str(name))
        # A folder of results may be named after its dataset, and must not hide it.
        if path.exists() and (known is None or (folder is None and self.is_dataset(path))):
            return path
        if known is None:
            listed = f", such as {', '.join(self.names[:MOST_LISTED])}" if self.names else ""
            raise InputError(f"There is no file {path}. Give a path that exists, or a dataset's name{listed}.")
        return self.published(known, folder)

    def published(self, name: str, folder: str | Path | None = None) -> Path:
        """Finds or downloads the dataset with this exact name, which is never taken for a path."""
        if found := self.find(name, folder):
            return found
        file = self.files(name)[0]
        if self.url and folder is None:
            return self._download(self.url + file, data_folder() / self.subfolder / file)
        cure = f"{self.advice} Save it there from {self.url}{file}".strip() if self.url else self.advice
        raise InputError(f"{file} is not in {folder or data_folder() / self.subfolder}. {cure}")

    def find(self, name: str, folder: str | Path | None = None) -> Path | None:
        """Returns the dataset with this exact name if it needs no download, and else None."""
        if folder is not None:
            homes = [Path(folder).expanduser() / self.subfolder, Path(folder).expanduser()]
        else:
            roots = os.environ.get("GAT_DATA"), data_folder()
            homes = [Path(root).expanduser() / self.subfolder for root in roots if root]
        return next(filter(self.is_dataset, (home / file for home in homes for file in self.files(name))), None)

    def is_dataset(self, path: Path) -> bool:
        return path.is_file() or (self.marker is not None and any(path.glob(self.marker)))

    def _known_name(self, given: str) -> str | None:
        if self.names is None:
            return given if re.fullmatch(r"[\w-]+", given) else None
        by_spelling = {name.lower().replace("-", "_"): name for name in self.names}
        return by_spelling.get(given.lower().replace("-", "_"))

    def _download(self, url: str, target: Path) -> Path:
        import pooch  # slow to import, and seldom needed

        cure = f"Save it as {target}, or name your own copy with --data."
        pooch.get_logger().setLevel("WARNING")
        try:
            with atomic(target) as scratch:
                fetch = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, READ_SECONDS))
                pooch.retrieve(url, self.checksums.get(target.name), scratch.name, scratch.parent, downloader=fetch)
        except OSError as error:
            raise InputError(
                f"Could not download {url} ({type(error).__name__}). {cure} {self.advice}".strip()
            ) from None
        except ValueError:
            raise InputError(f"{url} did not send the published file: its checksum differs. {cure}") from None
        return target
