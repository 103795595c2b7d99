"""``h.flags``."""

from __future__ import annotations

from dataclasses import dataclass

_ABBREVIATIONS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned"}


@dataclass(frozen=True, slots=True)
class Flags:
    """NumPy's flags for a handle. None of them can be set."""

    c_contiguous: bool
    f_contiguous: bool
    owndata: bool
    writeable: bool
    aligned: bool
    writebackifcopy: bool = False

    @property
    def contiguous(self) -> bool:
        return self.c_contiguous

    @property
    def fortran(self) -> bool:
        return self.f_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def behaved(self) -> bool:
        return self.aligned and self.writeable

    @property
    def carray(self) -> bool:
        return self.behaved and self.c_contiguous

    def __getitem__(self, name: str) -> bool:
        try:
            return bool(getattr(self, _ABBREVIATIONS.get(name) or name.lower()))
        except AttributeError:
            raise KeyError("Unknown flag") from None
