"""The review list of a sync."""

from gemma_keras import storage
from gemma_keras.review import ReviewList, Row
from gemma_keras.sync.plan import Change
from gemma_keras.sync.project import Language, Project


class GrowingList:
    """Written anew after each language that the model worked on. A run with no such work leaves an old one."""

    def __init__(self, project: Project, other_files: list[str | None]) -> None:
        self._location = project.text.review
        self._list = ReviewList(project.text.review, overwrite=project.text.overwrite)
        self._list.check([*(source.location for source in project.sources), *project.files, *other_files])
        self._rows: list[Row] = []

    def add(self, language: Language, changes: list[Change]) -> None:
        rows = [
            Row(change.file.shown, each.name, each.checked, each.previous, language.direction)
            for change in changes
            for each in change.results
            if each.checked.made_by == "model"
        ]
        if rows or not storage.exists(self._location):
            self._rows += rows
            self._list.write(self._rows)
