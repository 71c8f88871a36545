"""The course's exercises, what checks them, and the teachers' commands."""

from workbench.course.differences import WrongAnswer, require, require_close
from workbench.course.exercise import Exercise, exercise, size
from workbench.course.verdict import Verdict

__all__ = ["Exercise", "Verdict", "WrongAnswer", "exercise", "require", "require_close", "size"]
