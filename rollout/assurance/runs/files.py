"""Writing a file that a team may have no other copy of."""

import os
import shutil
from pathlib import Path

from shadow.errors import InputError


def replace_file(path: Path, content: bytes) -> None:
    """Write the file whole or not at all, and keep its permissions."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
