"""The older spelling of `wb.profiler`."""

from __future__ import annotations

from typing import Any

from workbench import profiler

__all__ = ["profile", "record_function"]

record_function = profiler.record_function


class profile(profiler.profile):
    """`wb.profiler.profile`, which prints as its table. Every device is measured."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_cpu: bool = True,
        use_kineto: bool = False,
        **details: bool,
    ) -> None:
        super().__init__(**details)  # type: ignore[arg-type]
        self.enabled = enabled

    def start(self) -> None:
        """Begin, if it is enabled."""
        if self.enabled:
            super().start()

    @property
    def function_events(self) -> profiler.EventList:
        """Each call."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds in all events together."""
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """A row for each call."""
        return self.events().table(*args, **kwargs)

    __str__ = table
