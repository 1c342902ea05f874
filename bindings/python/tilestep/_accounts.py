"""What each PopART or PopXL session of a launched program took, since the program itself goes by the host's clock."""

from collections.abc import Callable
from dataclasses import dataclass

from tilestep import _words
from tilestep._core import Summary


@dataclass
class Account:
    name: str
    profile_folder: str
    is_kept: bool
    runs: int = 0
    seconds: float = 0
    latest: Summary | None = None

    def note(self, summarise: Callable[[], Summary | None], is_run: bool) -> None:
        if self.is_kept:
            self.runs += is_run
            self.latest = summarise()
            self.seconds += self.latest.seconds if is_run and self.latest else 0

    def statement(self) -> str:
        runs = _words.count(self.runs, "run")
        if self.latest is None:
            return f"{runs} on the interpreter, which has no clock and no tiles"
        machine, memory = self.latest.machine, self.latest.memory
        time = "no run"
        if self.runs:
            last = f"{_words.duration(self.latest.seconds)} ({self.latest.cycles:,} cycles)"
            time = (
                f"{runs} in {_words.duration(self.seconds)}, the last in {last}"
                if self.runs > 1
                else f"{runs} in {last}"
            )
        lines = [
            _words.system(machine),
            time,
            f"{_words.size(memory.max_tile_bytes)} of {_words.size(machine.bytes_per_tile)} on the fullest tile"
            + (", so it does not fit" if memory.tiles_over_capacity else ""),
            *([f"profile in {self.profile_folder}"] if self.profile_folder else []),
        ]
        return "\n  ".join(lines)


_kept: list[Account] | None = None


def keep_accounts() -> list[Account]:
    """Of the sessions that this process makes from now on."""
    global _kept
    _kept = []
    return _kept


def open_account(name: str, profile_folder: str) -> Account:
    """In a launched program, sessions of one name do not replace each other's profiles."""
    if _kept is None:
        return Account(name, profile_folder, is_kept=False)
    if profile_folder and any(account.profile_folder == profile_folder for account in _kept):
        profile_folder += f"-{len(_kept) + 1}"
    _kept.append(Account(name, profile_folder, is_kept=True))
    return _kept[-1]
