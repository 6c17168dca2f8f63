"""Noticing that a contract's file has changed."""

from contextlib import suppress
from hashlib import sha256

from rollout.contract.loader import ContractFile, load_contract
from shadow.errors import InputError


class FileWatch:
    """Notices a change to a contract's file, or to the instructions that it names.

    It goes by content, since a ConfigMap changes by a swap of links, and a checkout sets any time.
    """

    def __init__(self, file: ContractFile) -> None:
        self.file = file
        self._seen = self._content()
        self._taken: bytes | None = None
        with suppress(InputError):  # It may have changed since it was loaded.
            if not file.path or self.load().document == file.document:
                self._taken = self._seen

    @property
    def is_pending(self) -> bool:
        return self._seen != self._taken

    def has_changed(self) -> bool:
        """Look again. A change counts once two looks agree: half a file may be a contract that lacks its vetoes."""
        before, self._seen = self._seen, self._content()
        return before == self._seen and self.is_pending

    def load(self) -> ContractFile:
        assert self.file.path
        file = load_contract(self.file.path)
        if self._content() != self._seen:
            raise InputError(f"{self.file.path} is being written")
        if file.contract.name != self.file.contract.name:
            raise InputError(f"{self.file.path} now names another rollout, and that takes a restart")
        return file

    def take(self, file: ContractFile) -> None:
        """Note that what `load` gave has been dealt with."""
        self.file, self._taken = file, self._seen

    def _content(self) -> bytes:
        contract, content = self.file.contract, sha256()
        named = filter(None, (each.instructions_file for each in (contract.agent, *contract.candidates)))
        for path in filter(None, (self.file.path, *(self.file.folder / name for name in named))):
            with suppress(OSError):
                content.update(sha256(path.read_bytes()).digest())
        return content.digest()
