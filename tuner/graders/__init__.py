"""Grading one try. A file that defines `GRADER` is a type of grader, named after the file."""
