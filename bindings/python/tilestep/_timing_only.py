"""A timing-only session may be asked for by a variable that its user has forgotten, so it says what it is."""

import logging

_NOTICE = "this session is timing-only: it computes nothing, so its outputs and weights are not results"


class TimingNotice:
    def __init__(self, timing_only: bool) -> None:
        self._is_due = timing_only

    def give(self) -> None:
        """Only the first time."""
        if self._is_due:
            self._is_due = False
            logging.getLogger("tilestep").warning(_NOTICE)
