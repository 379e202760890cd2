from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def beside_settings(path: Path, info: ValidationInfo) -> Path:
    """A relative path counts from the settings file, wherever the service is started."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder.absolute() / path.expanduser()


LocalPath = Annotated[Path, AfterValidator(beside_settings)]
