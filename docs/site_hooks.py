"""Makes the README the site's home page. MkDocs calls this."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

README = Path(__file__).parents[1] / "README.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    text = README.read_text(encoding="utf-8").replace("](docs/", "](")
    text = re.sub(r"\[([^]]*)\]\((?:LICENSE|CITATION\.cff)\)", r"\1", text)  # those files are not on the site
    files.append(File.generated(config, "index.md", content=text))
    return files
