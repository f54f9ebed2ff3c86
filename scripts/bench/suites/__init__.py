"""One module a subject. Its JOBS are functions that take the data and yield rows."""
