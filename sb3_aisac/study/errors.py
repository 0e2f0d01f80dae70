class StudyError(ValueError):
    """A mistake in a study's arguments or files. The commands print it with no traceback."""
