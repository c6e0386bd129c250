"""Says when a shown file may have changed. It only hastens a check, so a lost event costs no correctness."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch
from watchdog.observers.polling import PollingObserver

_WRITE_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileModifiedEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirDeletedEvent,
]


class Watch(events.FileSystemEventHandler):
    """Watches the folders of the given files and no others, by polling once the system has no watches left."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._files: set[str] = set()
        self._observers: dict[object, BaseObserver] = {}
        self.folders: dict[str, tuple[BaseObserver, ObservedWatch]] = {}

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory or not self._files.isdisjoint((event.src_path, event.dest_path)):
            self._on_change()

    def follow(self, files: Iterable[Path]) -> None:
        """Watch these files in place of the earlier ones."""
        self._files = {str(file) for file in files}
        wanted = {os.path.dirname(file) for file in self._files}
        for folder in self.folders.keys() - wanted:
            observer, watch = self.folders.pop(folder)
            with contextlib.suppress(KeyError, OSError):  # the folder itself has gone
                observer.unschedule(watch)
        for folder in wanted - self.folders.keys():
            for kind in (Observer, PollingObserver):
                with contextlib.suppress(OSError):
                    self.folders[folder] = self._schedule(kind, folder)
                    break

    def _schedule(self, kind: Callable[[], BaseObserver], folder: str) -> tuple[BaseObserver, ObservedWatch]:
        if kind not in self._observers:
            self._observers[kind] = kind()
            self._observers[kind].start()
        observer = self._observers[kind]
        return observer, observer.schedule(self, folder, event_filter=_WRITE_EVENTS)

    def close(self) -> None:
        for observer in self._observers.values():
            observer.stop()
