"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    YES = 0
    NO = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERNAL_ERROR = 70
    INTERRUPTED = 130

    @classmethod
    def of(cls, verdict: bool | None) -> "Status":
        return cls.UNDECIDED if verdict is None else cls.YES if verdict else cls.NO
